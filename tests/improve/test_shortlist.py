import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import pearsonr
from statsmodels.stats.multitest import fdrcorrection

import rca
from rca.effects.outcome import scale_of
from rca.verdict.shortlist import _score, shortlist

TIMES = (np.datetime64("2026-03-01T00:00:00") + 60 * np.arange(1200)).astype(str)


def test_weak_sensors_are_listed_where_none_is_proven(surveyed):
    random = np.random.default_rng(0)
    sensors = random.normal(size=(100, 600))
    y = 0.1 * sensors[:12].sum(axis=0) + random.normal(size=600)
    survey = surveyed(
        {f"s{k}": values for k, values in enumerate(sensors)} | {"y": -y},
        steps=[{"name": "line", "factors": ["s*"]}],
        outcomes=[{"name": "y", "worse": "lower"}],
        false_alarm_rate=0.001,
    )
    diagnosis = survey.analysis.explained[0].diagnosis
    assert all(finding.verdict != "cause" for finding in diagnosis.findings)
    true = [lead for lead in diagnosis.shortlist.leads if int(lead.factor[1:]) < 12]
    assert len(true) >= max(4, 0.6 * len(diagnosis.shortlist.leads)) and {lead.worse for lead in true} == {"higher"}
    every = shortlist(survey.table, survey.table.responses[0], rate=1).leads
    p_values = [pearsonr(sensors[int(lead.factor[1:])], y).pvalue for lead in every]
    assert [lead.q_value for lead in every[:10]] == pytest.approx(fdrcorrection(p_values)[1][:10], abs=0.1)
    assert "Worth a look" in rca.analyze(survey.plant.path)._repr_html_()


def test_smooth_sensors_keep_their_rate_against_a_drifting_outcome(surveyed):
    random = np.random.default_rng(1)
    drifts = lfilter([0.43], [1, -0.9], random.normal(size=(1300, 2001)), axis=0)[100:]
    survey = surveyed(
        {"x": random.normal(size=1200), "y": 0.7 * drifts[:, 0] + random.normal(size=1200), "time": TIMES},
        steps=[{"name": "line", "factors": ["x"]}],
        outcomes=[{"name": "y", "worse": "higher"}],
    )
    fit, sensors = scale_of(survey.table, survey.table.responses[0]).start().fit, drifts[:, 1:] - drifts[:, 1:].mean(0)
    spectrum = np.abs(np.fft.rfft(fit.residuals)) ** 2
    z = [_score(fit, spectrum, sensor) for sensor in sensors.T]
    assert 0.9 < np.std(z) < 1.05 < fit.scores(sensors).std()  # 1, and three standard errors


def test_what_the_config_rules_out_is_not_worth_a_look(surveyed):
    random = np.random.default_rng(1)
    sensors = random.normal(size=(60, 400))
    survey = surveyed(
        {f"s{k}": values for k, values in enumerate(sensors)} | {"y": sensors[0] + random.normal(size=400)},
        steps=[{"name": "line", "factors": ["s*"]}],
        outcomes=[{"name": "y", "worse": "higher"}],
        knowledge={"never": [["line.s0", "y"]]},
    )
    listed = survey.analysis.explained[0].diagnosis.shortlist
    assert listed.searched == 59 and "s0" not in [lead.factor for lead in listed.leads]
