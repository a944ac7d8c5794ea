-- The memory between nights. Each row holds a record as JSON; the views give it columns.
CREATE SCHEMA kept;
CREATE TABLE kept.nights (id INTEGER, record JSON);
CREATE TABLE kept.tracked (id INTEGER, record JSON);
CREATE TABLE kept.actions (id INTEGER, record JSON);
CREATE TABLE kept.notices (key VARCHAR, block VARCHAR, record JSON, created TIMESTAMPTZ, sent TIMESTAMPTZ);

CREATE VIEW runs AS SELECT
    id AS run,
    (record->>'finished')::TIMESTAMPTZ AS finished,
    (record->>'$.request.since')::TIMESTAMPTZ AS since,
    (record->>'end')::TIMESTAMPTZ AS until,
    (record->>'stale') IS NOT NULL AS stale,
    record->>'headline' AS headline,
    record->>'report' AS report
FROM kept.nights;

CREATE VIEW run_outcomes AS SELECT
    id AS run, item->>'outcome' AS outcome, (item->>'tested')::BIGINT AS tested, (item->>'value')::DOUBLE AS value
FROM (SELECT id, unnest(record->'$.levels[*]') AS item FROM kept.nights);

CREATE VIEW run_findings AS SELECT id AS run, (item->>'id')::INTEGER AS finding, item->>'state' AS state
FROM (SELECT id, unnest(record->'$.standings[*]') AS item FROM kept.nights);

CREATE VIEW findings AS SELECT
    id AS finding,
    record->>'outcome' AS outcome,
    record->>'state' AS state,
    record->>'$.finding.step' AS step,
    record->>'$.finding.machine' AS machine,
    record->>'$.finding.factor' AS factor,
    record->>'$.finding.level' AS level,
    (record->>'$.finding.onset')::TIMESTAMPTZ AS onset,
    (record->>'$.finding.avoidable.estimate')::DOUBLE AS avoidable,
    (record->>'$.finding.avoidable.low')::DOUBLE AS avoidable_low,
    (record->>'$.finding.avoidable.high')::DOUBLE AS avoidable_high,
    (record->>'opened')::TIMESTAMPTZ AS first_seen,
    (record->>'last_seen')::TIMESTAMPTZ AS last_seen,
    record->>'reason' AS reason,
    record->>'$.check.verdict' AS fix_verdict
FROM kept.tracked;

CREATE VIEW actions AS SELECT
    (record->>'finding')::INTEGER AS finding,
    record->>'kind' AS action,
    (record->>'at')::TIMESTAMPTZ AS time,
    record->>'note' AS note
FROM kept.actions;

CREATE VIEW notifications AS SELECT created, sent, block, record->>'subject' AS subject, record->>'body' AS body
FROM kept.notices;
