# A traced plant: the route says which unit was on which machine and when, and the historian's
# signals are cut by those stays.
#
#   uv run rca analyze configs/tshirts.yaml
#
# The data is simulated (see data/README.md). The heater of cure-2 weakens on the third day.

name: T-shirt line
timezone: Europe/Vienna          # of time stamps that carry no offset

# For nightly runs with `rca serve`:
schedule: "30 2 * * *"
window: 2d                       # the stretch to explain, ending at the newest data

sources:                         # paths are relative to this file, and may be globs
  - kind: route
    files: ../data/tshirts/route.parquet
    # Our name on the left, the file's on the right.
    columns: {unit: serial, step: operation, machine: equipment, start: track_in, end: track_out}
  - kind: readings
    files: ../data/tshirts/historian.parquet
    columns: {time: ts}          # `tag` and `value` already have our names
    tag: "{machine}.{signal}"    # how a tag such as cure-2.heater_power is put together
  - kind: units
    files: ../data/tshirts/inspection.csv
    # The units of a batch were made together, and do not count as independent trials.
    columns: {unit: serial, time: inspected_at, batch: order}

steps:                           # in process order: nothing is taken to cause what came before it
  - name: cut
    machines: [cut-1, cut-2]
    signals: [blade_speed, vacuum]   # time series, from the readings
    factors: [lot]                   # one value for each unit, from the route or the units
  - name: dye
    machines: [dye-1, dye-2]
    signals: [flow, bath_temperature, conductivity]
  - name: sew
    machines: [sew-1, sew-2, sew-3]
    signals: [stitch_rate, thread_tension]
    factors: [operator]
  - name: print
    machines: [print-1, print-2, print-3]
    signals: [pressure, ink_viscosity]
  - name: cure
    machines: [cure-1, cure-2]
    signals: [heater_power, oven_temperature, "*_speed"]   # globs work too

ambient: [hall.humidity]         # may act on any step
given: [product]                 # always adjusted for, never blamed

knowledge:                       # optional: links that you know of, or can rule out
  causes: [[cure.heater_power, cure.oven_temperature]]
  never: [[cure.fan_speed, cure.belt_speed]]

outcomes:
  - {name: result, bad: [fail]}

display:                         # optional: names and units for the reports
  cure.heater_power: {name: Heater power, unit: kW}
  cure.oven_temperature: {name: Oven temperature, unit: °C}
  cure.fan_speed: {name: Fan speed, unit: rpm}
