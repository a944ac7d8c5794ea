# A plant without serial numbers: a historian and nothing else. See docs/continuous.md.
#
#   uv run rca analyze configs/board.yaml --since 2026-03-04T16:00
#
# The data is simulated (see data/README.md).

name: Board line
timezone: UTC

sources:
  - kind: readings                 # wide: a time column, and a column for each tag
    files: ../data/board/historian.parquet
    tag: "{step}.{signal}"

steps:                             # `delay` is the time from a step to the analyser; left out, it is estimated
  - name: mix
    signals: [consistency, water_temperature, flow, level]
  - name: heat
    signals: [set_point, temperature, steam_valve, viscosity]
  - name: press
    signals: [nip_load, vacuum, drive_current]
    delay: 8m
  - name: dry
    signals: [fan, exhaust_humidity, speed]
    delay: 3m

running: dry.speed                 # near zero while the line stands

knowledge:
  loops:
    - {set_point: heat.set_point, measurement: heat.temperature, output: heat.steam_valve}

outcomes:                          # without this, the question is what broke first
  - {name: moisture, worse: higher}

display:
  moisture: {unit: "%"}
  consistency: {unit: "%"}
