-- Two weeks of a cooling pump's readings, and the weather table of the paper on rough-set cores.
CREATE EXTENSION fpgaml;

-- Chance that repeats on every server: a number between 0 and 1 for a row and a purpose.
CREATE FUNCTION pg_temp.chance(minute integer, purpose text) RETURNS float8
RETURN (('x' || left(md5(minute || purpose), 7))::bit(28)::integer + 0.5) / 2 ^ 28;

CREATE FUNCTION pg_temp.noise(minute integer, purpose text) RETURNS float8
RETURN sqrt(-2 * ln(pg_temp.chance(minute, purpose)))
       * cos(2 * pi() * pg_temp.chance(minute, purpose || '+'));

CREATE TABLE sensors (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    taken_at     timestamptz NOT NULL,
    shift        text NOT NULL,
    load_pct     numeric(4, 1) NOT NULL,
    current_a    real NOT NULL,
    fan_on       boolean NOT NULL,
    temperature  real,
    bearing_worn boolean NOT NULL,
    vibration    real,
    humidity     smallint,
    firmware     text NOT NULL,
    alarm        boolean NOT NULL);

INSERT INTO sensors (taken_at, shift, load_pct, current_a, fan_on, temperature, bearing_worn,
                     vibration, humidity, firmware, alarm)
SELECT timestamptz '2026-03-02 00:00 UTC' + minute * interval '1 minute',
       shift, load_pct, round(current_a::numeric, 2), fan_on,
       CASE WHEN pg_temp.chance(minute, 'no temperature') > 0.002 THEN round(temperature::numeric, 1) END,
       bearing_worn,
       CASE WHEN pg_temp.chance(minute, 'no vibration') > 0.002 THEN round(vibration::numeric, 2) END,
       CASE WHEN pg_temp.chance(minute, 'no humidity') > 0.05 THEN 45 + 8 * pg_temp.noise(minute, 'humidity') END,
       'v2.4.1',
       round(temperature::numeric, 1) >= 78 OR round(vibration::numeric, 2) >= 6
FROM generate_series(0, 14 * 24 * 60 - 1) AS minute,
LATERAL (SELECT (ARRAY['night', 'early', 'late'])[minute / 480 % 3 + 1] AS shift,
                (ARRAY[35, 65, 55])[minute / 480 % 3 + 1] + 8 * pg_temp.noise(minute, 'load') AS load_pct,
                pg_temp.chance(minute, 'fan') < 0.8 AS fan_on,
                pg_temp.chance(minute, 'bearing') < 0.1 AS bearing_worn OFFSET 0) AS causes,
LATERAL (SELECT 4 + 0.12 * load_pct + 1.2 * pg_temp.noise(minute, 'current') AS current_a,
                40 + 0.4 * load_pct + CASE WHEN fan_on THEN 0 ELSE 12 END
                    + 4 * pg_temp.noise(minute, 'temperature') AS temperature,
                CASE WHEN bearing_worn THEN 5.5 ELSE 2.5 END
                    + 0.7 * pg_temp.noise(minute, 'vibration') AS vibration OFFSET 0) AS effects;

-- Table 1 of Kopczynski and Grzes. Its fourth and eighth rows conflict.
CREATE TABLE weather (outlook text, temp text, humidity text, windy text, mixing text);

INSERT INTO weather VALUES
    ('sunny',  'high', 'high',   'no',  'no'),
    ('sunny',  'high', 'high',   'yes', 'no'),
    ('cloudy', 'high', 'high',   'no',  'yes'),
    ('sunny',  'low',  'high',   'no',  'yes'),
    ('sunny',  'high', 'normal', 'no',  'yes'),
    ('sunny',  'high', 'normal', 'yes', 'no'),
    ('cloudy', 'high', 'normal', 'yes', 'yes'),
    ('sunny',  'low',  'high',   'no',  'no'),
    ('sunny',  'high', 'normal', 'no',  'yes'),
    ('sunny',  'low',  'normal', 'no',  'yes'),
    ('sunny',  'low',  'normal', 'yes', 'yes'),
    ('cloudy', 'low',  'high',   'yes', 'yes');
