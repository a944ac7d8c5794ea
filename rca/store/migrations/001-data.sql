CREATE TABLE loads (
    id INTEGER NOT NULL, kind VARCHAR NOT NULL, source VARCHAR NOT NULL, settings VARCHAR NOT NULL,
    stamp VARCHAR NOT NULL, digest VARCHAR NOT NULL, rows BIGINT NOT NULL, refused BIGINT NOT NULL,
    oldest TIMESTAMPTZ, newest TIMESTAMPTZ, first_unit VARCHAR, date_order VARCHAR, decimal VARCHAR,
    can_grow BOOLEAN NOT NULL, active BOOLEAN NOT NULL, loaded_at TIMESTAMPTZ NOT NULL
);
CREATE TABLE refused (load INTEGER, line BIGINT, reason VARCHAR, text VARCHAR);
CREATE TABLE config_names (kind VARCHAR, name VARCHAR);

CREATE TABLE tags (id INTEGER, logged_as VARCHAR, pattern VARCHAR, tag VARCHAR, machine VARCHAR, signal VARCHAR);
-- Naming a column's compression spares DuckDB from trying all the others on each block.
CREATE TABLE raw_readings (
    load INTEGER USING COMPRESSION rle, tag INTEGER USING COMPRESSION rle,
    time TIMESTAMPTZ USING COMPRESSION bitpacking, value DOUBLE, state VARCHAR
);
CREATE TABLE extents (
    load INTEGER, tag INTEGER, oldest TIMESTAMPTZ, newest TIMESTAMPTZ, rows BIGINT, numbers BIGINT, states BIGINT,
    last_value DOUBLE, last_state VARCHAR
);

CREATE TABLE raw_route (
    load INTEGER, record BIGINT, rank BIGINT, digest UBIGINT,
    unit VARCHAR, step VARCHAR, machine VARCHAR, start TIMESTAMPTZ, "end" TIMESTAMPTZ
);
CREATE TABLE raw_units (
    load INTEGER, record BIGINT, rank BIGINT, digest UBIGINT, unit VARCHAR, time TIMESTAMPTZ, batch VARCHAR
);
CREATE TABLE raw_genealogy (load INTEGER, record BIGINT, rank BIGINT, digest UBIGINT, parent VARCHAR, child VARCHAR);
CREATE TABLE raw_events (
    load INTEGER, record BIGINT, rank BIGINT, digest UBIGINT,
    time TIMESTAMPTZ, event VARCHAR, step VARCHAR, machine VARCHAR
);
CREATE TABLE fields (load INTEGER, field INTEGER, name VARCHAR);
CREATE TABLE cells (
    load INTEGER USING COMPRESSION rle, record BIGINT USING COMPRESSION bitpacking,
    field INTEGER USING COMPRESSION rle, number DOUBLE, label VARCHAR
);

CREATE VIEW readings AS
SELECT tags.tag, tags.machine, tags.signal, time, value, state
FROM (
    SELECT tag, time, arg_max_null(value, rowid) AS value, arg_max_null(state, rowid) AS state
    FROM raw_readings WHERE load IN (SELECT id FROM loads WHERE active) GROUP BY tag, time
) AS latest JOIN tags ON tags.id = latest.tag;
