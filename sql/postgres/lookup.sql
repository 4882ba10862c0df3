-- The helpers of the functions in PostgreSQL.

-- The number of the version asked for, or an error.
CREATE FUNCTION irt._find(m text, wanted bigint, dim bigint, caller text) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    chosen record;
    refusal text;
BEGIN
    SELECT v.version, v.dims INTO chosen FROM irt.versions v
    WHERE v.model = m AND coalesce(v.version = wanted, v.published);
    IF NOT FOUND THEN
        RAISE 'The model % has no published version% here. The table versions lists those it has.',
            quote_nullable(m), coalesce(' ' || wanted, '');
    END IF;
    IF dim NOT BETWEEN 1 AND chosen.dims THEN
        RAISE 'The model % has no dimension %. Give dim from 1 to %.',
            quote_literal(m), dim, chosen.dims;
    END IF;
    SELECT r.message INTO refusal FROM irt._refusals r
    WHERE r.model = m AND r.version = chosen.version AND r.macro = caller;
    IF FOUND THEN
        RAISE '%', refusal;
    END IF;
    RETURN chosen.version;
END $$;

-- The stored label of that name or source column, or an error.
CREATE FUNCTION irt._label(m text, number bigint, given text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    stored text;
BEGIN
    SELECT l.label INTO stored FROM irt.all_label_names l
    WHERE l.model = m AND l.version = number AND l.spelling = lower(given);
    IF NOT FOUND THEN
        RAISE 'This version has no attribute %. Name the column when you fit.',
            quote_nullable(given);
    END IF;
    RETURN stored;
END $$;

-- The text of a label's value, given that text or its code.
CREATE FUNCTION irt._value(m text, number bigint, of_label text, given text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT coalesce(max(l.value) FILTER (WHERE l.value = given), max(l.value), given)
    FROM irt.all_value_labels l
    WHERE l.model = m AND l.version = number AND l.label = of_label AND given IN (l.code, l.value)
$$;
