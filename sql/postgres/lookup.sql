-- The helpers of the functions in PostgreSQL. Each statement follows CREATE, and ends at an empty
-- line, since a body has semicolons of its own.

-- The number of the version that was published at a time, or NULL.
FUNCTION {irt}._published_at(m text, moment timestamptz) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT p.version FROM {irt}.publications p WHERE p.model = m AND p.published_at <= moment
    ORDER BY p.sequence DESC LIMIT 1
$$;

-- The value of a label that a text names, by itself, its code or 'latest', or an error.
FUNCTION {irt}._value(m text, number bigint, of_label text, given text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    matches text[];
BEGIN
    IF given IS NULL THEN
        RETURN NULL;
    END IF;
    SELECT coalesce(
        array_agg(DISTINCT l.value) FILTER (WHERE l.value = given),
        array_agg(DISTINCT l.value) FILTER (WHERE l.code = given),
        array_agg(DISTINCT l.value) FILTER (WHERE lower(given) IN (lower(l.value), lower(l.code))),
        CASE WHEN of_label = 'term' AND lower(given) = 'latest'
            THEN (array_agg(l.value ORDER BY l.position DESC))[1:1] END
    ) INTO matches
    FROM {irt}.all_value_labels l WHERE l.model = m AND l.version = number AND l.label = of_label;
    IF cardinality(matches) IS DISTINCT FROM 1 THEN
        RAISE 'This version has no % %. scores_by_% lists those that it has.',
            of_label, quote_literal(given), of_label;
    END IF;
    RETURN matches[1];
END $$;

-- The version asked for, whose rows of it the caller gets, and the filters as it spells them.
FUNCTION {irt}._asked(
    m text, wanted bigint, as_of timestamptz, dim bigint, caller text, needs_individuals boolean,
    term text, party text, ideology text,
    OUT number bigint, OUT is_dynamic boolean, OUT audience text, OUT filters jsonb
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    dims bigint;
    refusal text;
BEGIN
    IF as_of IS NOT NULL THEN
        IF wanted IS NOT NULL THEN
            RAISE 'Both version and as_of are given. Give one of them.';
        END IF;
        wanted := {irt}._published_at(m, as_of);
        IF wanted IS NULL THEN
            RAISE 'The model % had no published version at %.', quote_nullable(m), as_of;
        END IF;
    END IF;
    SELECT v.version, v.dims, v.dynamic INTO number, dims, is_dynamic FROM {irt}.versions v
    WHERE v.model = m AND coalesce(v.version = wanted, v.published);
    IF NOT FOUND THEN
        RAISE 'The model % has no published version% here. The table versions lists those it has.',
            quote_nullable(m), coalesce(' ' || wanted, '');
    END IF;
    IF dim NOT BETWEEN 1 AND greatest(dims, 1) THEN
        RAISE 'The model % has no dimension %. Give dim from 1 to %.', quote_literal(m), dim, dims;
    ELSIF dim IS NULL AND caller NOT IN ('scores', 'items', 'trajectory') THEN
        RAISE 'dim is NULL. This function answers for one dimension: give its number.';
    END IF;
    SELECT r.message INTO refusal FROM {irt}._refusals r
    WHERE r.model = m AND r.version = number AND r.macro = caller;
    IF FOUND THEN
        RAISE '%', refusal;
    END IF;
    audience := {irt}._audience(m, number, needs_individuals);
    filters := jsonb_strip_nulls(jsonb_build_object(
        'term', {irt}._value(m, number, 'term', replace(term, ' 00:00:00', '')),
        'party', {irt}._value(m, number, 'party', party),
        'ideology', {irt}._value(m, number, 'ideology', ideology)
    ));
END $$;

-- The stored label of that name or source column, or an error.
FUNCTION {irt}._label(m text, number bigint, given text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    stored text;
BEGIN
    SELECT l.label INTO stored FROM {irt}.all_label_names l
    WHERE l.model = m AND l.version = number AND l.spelling = lower(given);
    IF NOT FOUND THEN
        RAISE 'This version has no attribute %. Name the column when you fit.',
            quote_nullable(given);
    END IF;
    RETURN stored;
END $$;

-- The stored labels of those names, in their order.
FUNCTION {irt}._labels(m text, number bigint, given text[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    stored text[] := ARRAY(SELECT {irt}._label(m, number, unnest(given)));
BEGIN
    IF (SELECT count(DISTINCT x) FROM unnest(stored) x) < greatest(cardinality(stored), 1) THEN
        RAISE 'The list of labels is empty, or repeats one. Name each label once.';
    END IF;
    RETURN stored;
END $$;

-- These names and those of the filters, or an error where the copy has no answer for them.
FUNCTION {irt}._held(m text, number bigint, caller text, given text[], filters jsonb) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    wanted text[] := given || ARRAY(SELECT jsonb_object_keys(filters));
BEGIN
    IF cardinality(wanted) > 0 AND NOT EXISTS (
        SELECT FROM {irt}.all_calls c WHERE c.model = m AND c.version = number AND c.macro = caller
            AND c.names::jsonb @> to_jsonb(wanted) AND c.names::jsonb <@ to_jsonb(wanted)
    ) THEN
        RAISE 'This copy has no answer of % for % that the role % may read. Ask the DuckDB store.',
            caller, array_to_string(wanted, ' and '), current_user;
    END IF;
    RETURN wanted;
END $$;

-- Two parties as the version spells them, or NULL where neither is given.
FUNCTION {irt}._sides(m text, number bigint, one text, other text) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF one IS NULL AND other IS NULL THEN
        RETURN NULL;
    ELSIF one IS NULL OR other IS NULL THEN
        RAISE 'Only one of left and right is given. Give both, or neither.';
    END IF;
    RETURN {irt}._held(m, number, 'polarization', ARRAY[
        {irt}._value(m, number, 'party', one), {irt}._value(m, number, 'party', other)], '{}');
END $$;

-- The key of the subject with that key or else that name, or an error.
FUNCTION {irt}._subject(m text, number bigint, given text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    keys text[];
BEGIN
    SELECT coalesce(
        array_agg(DISTINCT s.subject) FILTER (WHERE s.subject = given), array_agg(DISTINCT s.subject)
    ) INTO keys FROM {irt}.all_scores s
    WHERE s.model = m AND s.version = number AND (s.subject = given OR lower(s.name) = lower(given));
    IF keys IS NULL THEN
        RAISE 'This version has no subject %. Give a key or a name from its scores.',
            quote_nullable(given);
    ELSIF cardinality(keys) > 1 THEN
        RAISE 'Several subjects are named %. Give one of their keys: %.',
            quote_literal(given), array_to_string(keys[1:12], ', ');
    END IF;
    RETURN keys[1];
END $$;

-- The version to compare one with: that of the number `given`, or the one published at that time,
-- or else the one that it followed. `has_own_votes` is true of the last.
FUNCTION {irt}._earlier(m text, later bigint, given text, OUT number bigint, OUT has_own_votes boolean)
LANGUAGE plpgsql STABLE SET timezone = 'UTC' AS $$
DECLARE
    ours record;
    theirs record;
BEGIN
    SELECT * INTO ours FROM {irt}.versions v WHERE v.model = m AND v.version = later;
    IF given IS NULL THEN
        number := ours.since;
    ELSIF given ~ '^\d+$' THEN
        number := given;
    ELSE
        number := coalesce({irt}._published_at(m, given::timestamptz), (
            SELECT p.version FROM {irt}.publications p WHERE p.model = m ORDER BY p.sequence LIMIT 1));
    END IF;
    SELECT * INTO theirs FROM {irt}.versions v WHERE v.model = m AND v.version = number;
    IF NOT FOUND THEN
        RAISE 'The model % has no earlier published version% here to compare with.',
            quote_literal(m), coalesce(' ' || number, '');
    ELSIF (ours.dims, ours.dimensions, ours.dynamic)
        <> (theirs.dims, theirs.dimensions, theirs.dynamic) THEN
        RAISE 'The two versions differ in dimensions or in being dynamic, so their scores cannot '
            'be compared. Give two versions of one kind.';
    END IF;
    PERFORM {irt}._audience(m, number, true);
    has_own_votes := number = ours.since;
END $$;
