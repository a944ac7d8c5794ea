-- The account of rows. A load whose `repeats` is null is counted by the next ingest.
ALTER TABLE loads ADD COLUMN dropped BIGINT DEFAULT 0;
ALTER TABLE loads ADD COLUMN skipped BIGINT DEFAULT 0;
ALTER TABLE loads ADD COLUMN repeats BIGINT;
ALTER TABLE loads ADD COLUMN replaced BIGINT DEFAULT 0;
ALTER TABLE loads ADD COLUMN fate VARCHAR;
ALTER TABLE loads ADD COLUMN note VARCHAR;
ALTER TABLE loads ADD COLUMN ends_mid_line BOOLEAN DEFAULT false;
ALTER TABLE loads ADD COLUMN reuses_keys BOOLEAN DEFAULT false;
ALTER TABLE loads ADD COLUMN missing DOUBLE[] DEFAULT [];
ALTER TABLE raw_units ADD COLUMN line BIGINT;
ALTER TABLE extents ADD COLUMN is_distinct BOOLEAN DEFAULT false;
ALTER TABLE tags ADD COLUMN low DOUBLE;
ALTER TABLE tags ADD COLUMN high DOUBLE;
ALTER TABLE tags ADD COLUMN is_outcome BOOLEAN DEFAULT false;

-- A later load corrects a reading, unless one load has several different readings for that time.
-- Only the times that occur twice pass through the windows, which cost ten times as much as finding them. They
-- are looked for only in tags whose loads overlap or repeat a time.
CREATE OR REPLACE VIEW readings AS
WITH active AS NOT MATERIALIZED (
    SELECT *, rowid AS place FROM raw_readings WHERE load IN (SELECT id FROM loads WHERE active)
), overlapping AS (
    SELECT tag FROM extents
    QUALIFY NOT is_distinct
        OR oldest <= max(newest) OVER (PARTITION BY tag ORDER BY oldest ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
), twice AS (
    SELECT tag, time FROM active SEMI JOIN overlapping USING (tag) GROUP BY tag, time HAVING count(*) > 1
), contested AS (
    SELECT *, count(DISTINCT (value, state)) OVER (PARTITION BY tag, time, load) > 1
        OR load IN (SELECT id FROM loads WHERE reuses_keys) AS several,
        row_number() OVER (PARTITION BY tag, time, load, value, state) AS nth
    FROM active SEMI JOIN twice USING (tag, time)
), used AS (
    SELECT tag, time, value, state FROM active ANTI JOIN twice USING (tag, time)
    UNION ALL
    SELECT tag, time, value, state FROM contested
    QUALIFY CASE WHEN bool_or(several) OVER (PARTITION BY tag, time)
        THEN place = min(place) OVER (PARTITION BY tag, time, value, state, nth)
        ELSE place = max(place) OVER (PARTITION BY tag, time) END
)
SELECT tags.tag, tags.machine, tags.signal, time, value, state FROM used JOIN tags ON tags.id = used.tag;
