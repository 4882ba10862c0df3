-- The version to compare `later` with: its second `given`, or else the one that it was equated
-- with, or else the one before it. A time, in UTC, stands for the version that was published then,
-- or for the first where none was yet. `has_votes` is false in an export, and after a prune.
CREATE OR REPLACE MACRO irt._earlier(later) AS TABLE
WITH
    _named AS MATERIALIZED (
        SELECT coalesce(any_value(try_cast(f.given[2] AS DOUBLE)), arg_max(e.version, e.sequence)
            FILTER (epoch_us(e.published_at) <= moment), arg_min(e.version, e.sequence)
            FILTER (moment IS NOT NULL)) AS number
        FROM (
            SELECT *, CASE WHEN try_cast(given[2] AS DOUBLE) IS NULL AND given[2] IS NOT NULL
                THEN coalesce(epoch_us(try_cast(given[2] AS TIMESTAMP)), error(concat(
                    'since is ''', given[2], '''. Give the number of a version, or a time.')))
            END AS moment
            FROM query_table(later)
        ) f LEFT JOIN irt.publications e ON e.model = f.model
    ),
    _wanted AS MATERIALIZED (
        SELECT f.serial, f.model, f.dim, f.dims, f.dynamic, f.is_export, coalesce(
            any_value(n.number), max(v.version) FILTER (v.version = f.linked_to),
            max(v.version) FILTER (v.version < f.number)
        ) AS number
        FROM query_table(later) f JOIN irt.versions v USING (model), _named n GROUP BY ALL
    )
SELECT CASE
    WHEN w.is_export AND v.serial IS NULL THEN error(
        'This file is an export, which does not hold that earlier version. Export more history.')
    WHEN w.number IS NULL THEN error(concat(
        'The model ''', w.model, ''' has no earlier version to compare with.'))
    WHEN v.serial IS NULL THEN error(concat(
        'The model ''', w.model, ''' has no version ', irt._key(w.number),
        ' here: it was never written, or was pruned.'))
    WHEN v.dims <> w.dims OR v.dynamic <> w.dynamic THEN error(
        'The two versions differ in dimensions or in being dynamic, so their scores cannot be '
        || 'compared. Give two versions of one kind.')
    {if named_dims}
    WHEN (SELECT list(d.name ORDER BY d.dim) FROM irt.dimensions d WHERE d.serial = v.serial)
        IS DISTINCT FROM
        (SELECT list(d.name ORDER BY d.dim) FROM irt.dimensions d WHERE d.serial = w.serial)
    THEN error(
        'The two versions differ in the names or the order of their dimensions. Join their '
        || 'scores yourself, with version := and dim := for each.')
    {end}
    ELSE v.serial
END AS serial, w.dim, w.is_export,
    NOT w.is_export AND list_has_any(reduced, [w.serial, v.serial]) IS NOT true AS has_votes
FROM _wanted w LEFT JOIN irt.versions v ON v.model = w.model AND v.version = w.number,
    (SELECT list(r.serial) AS reduced FROM irt._reduced r);

-- One line for each line of either version's scores, numbered by `who`. Where `later` is given a
-- subject, only those of its lines.
CREATE OR REPLACE MACRO irt._matched(earlier, later) AS TABLE
WITH _who AS MATERIALIZED (FROM irt._subject(later, 1, true))
SELECT
    coalesce(n.point, -1 - o.point) AS who, o.point AS point_before, n.point AS point_after,
    coalesce(n.subject, o.subject) AS subject, coalesce(n.term, o.term) AS term,
    CASE WHEN n.point IS NULL THEN o.name ELSE n.name END AS name,
    CASE WHEN n.point IS NULL THEN o.party ELSE n.party END AS party,
    CASE WHEN n.point IS NULL THEN o.ideology ELSE n.ideology END AS ideology,
    o.theta AS theta_before, n.theta AS theta_after, o.sd AS sd_before, n.sd AS sd_after
FROM (
    SELECT point, subject, term, name, party, ideology, theta, sd, subject_key
    FROM irt.ideal_points SEMI JOIN query_table(earlier) f USING (serial, dim), _who
    WHERE coalesce(subject = subject_key, true)
) o
FULL JOIN (
    SELECT point, subject, term, name, party, ideology, theta, sd
    FROM irt.ideal_points p SEMI JOIN query_table(later) f USING (serial, dim), _who w
    WHERE coalesce(p.subject_index = w.subject_index, true)
) n ON o.subject = n.subject AND o.term IS NOT DISTINCT FROM n.term
WHERE n.point IS NOT NULL OR subject_key IS NULL;

-- The two versions, as `side` 0 and 1. `sources` are the versions whose lines hold their votes.
CREATE OR REPLACE MACRO irt._sides(earlier, later) AS TABLE
SELECT serial, side, [serial, base] AS sources
FROM (
    SELECT unnest([e.serial, f.serial]) AS serial, unnest([0, 1]) AS side
    FROM query_table(earlier) e, query_table(later) f WHERE e.has_votes
) LEFT JOIN irt._vote_bases USING (serial);

-- One line for each level of an item on either side. `choice` numbers the responses, and each
-- takes the later version's parameters where that has them.
CREATE OR REPLACE MACRO irt._choices(sides) AS TABLE
SELECT
    side, sources, item, likelihood, link, bends, extras, level, slopes, below, above,
    item_covariance, CASE
        WHEN n_levels = 2 AND link <> 'log' THEN ['no', 'yes'][level + 1] ELSE codes[1]
    END AS response,
    coalesce(later_first + list_position(later_codes, codes[1]), -1 - answer) AS choice,
    side = 1 OR choice < 0 AS has_parameters
FROM irt._levels(sides) JOIN query_table(sides) USING (serial)
LEFT JOIN (
    SELECT item, first_answer AS later_first, list_transform(codes, lambda c: c[1]) AS later_codes
    FROM irt._item_parameters JOIN query_table(sides) USING (serial) WHERE side = 1
) USING (item);

-- What each stored `serial, answer` is: a `choice`, on one `side` or on both. The votes on an item
-- that either version left out as unanimous are no one's change, so the later ones count twice.
CREATE OR REPLACE MACRO irt._sided_answers(sides, choices) AS TABLE
SELECT
    serial, (first_answer + level)::INTEGER AS answer, choice, unnest(CASE
        WHEN item NOT IN (
            SELECT d.item FROM irt.dropped d SEMI JOIN query_table(sides) USING (serial)
            WHERE d.reason = 'unanimous'
        ) THEN [side]
        WHEN side = 1 THEN [0, 1]
    END) AS side
FROM (SELECT unnest(sources) AS serial, side, item, level, choice FROM query_table(choices))
JOIN irt._item_parameters USING (serial, item) WHERE level < len(codes);

-- Whose each stored `serial, point` is, for the lines of `matched` that are in both versions.
CREATE OR REPLACE MACRO irt._matched_points(sides, matched) AS TABLE
SELECT serial, point, who
FROM (
    SELECT serial, point, subject, term FROM irt.ideal_points
    SEMI JOIN (SELECT unnest(sources) AS serial FROM query_table(sides)) USING (serial) WHERE dim = 1
) p
JOIN query_table(matched) m ON m.subject = p.subject AND m.term IS NOT DISTINCT FROM p.term
WHERE point_before + point_after >= 0;

-- `who, choice, sign`: 1 for a vote that only the later version has, and -1 for the earlier's.
-- What the two have from one base cancels before a vote is read. The rest is compared in words of
-- 32 choices, where a join would have to pair every vote.
CREATE OR REPLACE MACRO irt._differing(points, answers) AS TABLE
WITH
    _bits AS MATERIALIZED (
        SELECT
            serial, answer, choice >> 5 AS word, 1::BIGINT << (choice & 31) AS bit,
            2 * any_value(side) - 1 AS toward
        FROM query_table(answers) GROUP BY serial, answer, choice HAVING count(*) = 1
    ),
    _words AS (
        SELECT who, word, bit_xor(bit) AS flipped, sum(sign * toward * bit)::BIGINT AS net
        FROM irt._signed_votes(points, '_bits') GROUP BY who, word HAVING flipped <> 0
    )
SELECT who, (32 * word + b)::INTEGER AS choice, 2 * ((net + flipped) >> (b + 1) & 1) - 1 AS sign
FROM (SELECT *, unnest(list_filter(range(32), lambda k: flipped >> k & 1 = 1)) AS b FROM _words);

-- How far a score in a career moves when one record of its term's votes replaces another that says
-- less. `vague` and `sharp` are those records scored alone, and `fitted` is the score with `vague`.
-- What `fitted` has beyond `vague` is the pull of the other terms, which both records are given.
-- From the sharper record that pull would be a small difference of large numbers.
CREATE OR REPLACE MACRO irt._career_move(vague, sharp, fitted) AS
((sharp.theta - fitted.theta) / pow(sharp.sd, 2) - (vague.theta - fitted.theta) / pow(vague.sd, 2))
    / (pow(sharp.sd, -2) + greatest(0, pow(fitted.sd, -2) - pow(vague.sd, -2)));

-- One line for each line of either version's scores. `own_votes` is how far the subject's added,
-- removed and corrected votes move the score with the later items held fixed. Where the fit knew
-- more of the subject than these votes tell, from other terms or covariates, it shrinks to match.
CREATE OR REPLACE MACRO irt.changes(
    m, since := NULL, version := NULL, as_of := NULL, dim := 1, subject := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, irt._one(dim), '{stamp}', given := subject, also := since,
            kinds := ['scale', 'types'])
    ),
    _old AS MATERIALIZED (FROM irt._earlier('_fit')),
    _people AS MATERIALIZED (FROM irt._matched('_old', '_fit')),
    _versions AS MATERIALIZED (FROM irt._sides('_old', '_fit')),
    _options AS MATERIALIZED (FROM irt._choices('_versions')),
    _fixed AS MATERIALIZED (FROM _options WHERE has_parameters),
    _lines AS MATERIALIZED (FROM irt._sided_answers('_versions', '_options')),
    _voters AS MATERIALIZED (FROM irt._matched_points('_versions', '_people')),
    _movers AS MATERIALIZED (
        SELECT
            who, count(*) FILTER (net > 0) AS n_added, count(*) FILTER (net < 0) AS n_removed,
            count(*) FILTER (net = 0) AS n_corrected
        FROM (
            SELECT who, sum(sign) AS net
            FROM irt._differing('_voters', '_lines') JOIN _fixed USING (choice) GROUP BY who, item
        )
        GROUP BY who
    ),
    _moving AS MATERIALIZED (FROM _voters SEMI JOIN _movers USING (who)),
    -- A mover is scored twice: as 2 * who with the earlier votes, and as the next with the later.
    _records AS MATERIALIZED (
        FROM (
            SELECT 2 * who + side AS who, choice FROM irt._signed_votes('_moving', '_lines')
            WHERE sign > 0
        )
        WHERE who * 4294967296 + choice NOT IN (
            SELECT (2 * who + side) * 4294967296 + choice
            FROM irt._signed_votes('_moving', '_lines') WHERE sign < 0
        )
    ),
    {if occurrences}
    _cells AS (
        SELECT who, item, coalesce(try_cast(response AS DOUBLE), level) AS amount
        FROM (SELECT who, choice FROM _records, irt._occurrence_fit('_fit'))
        JOIN _fixed USING (choice)
    ),
    _cast AS MATERIALIZED (FROM _records WHERE NOT EXISTS (FROM irt._occurrence_fit('_fit'))),
    {else} _cast AS (FROM _records), {end}
    _scored AS MATERIALIZED (
        FROM irt._posterior('_fit', '_cast', '_fixed') SEMI JOIN _fit f USING (dim)
        {if occurrences} UNION ALL BY NAME FROM irt._occurrence_posterior('_fit', '_cells') {end}
    ),
    _rescored AS (
        SELECT
            v.*, f.dynamic,
            {theta: coalesce(o.theta, s.prior_mean[f.dim]), sd: coalesce(o.sd, 1)} AS earlier,
            {theta: coalesce(n.theta, s.prior_mean[f.dim]), sd: coalesce(n.sd, 1)} AS later
        FROM _movers v
        LEFT JOIN _scored o ON o.who = 2 * v.who LEFT JOIN _scored n ON n.who = 2 * v.who + 1,
            irt._scoring s JOIN _fit f USING (serial)
    ),
    _explained AS (
        SELECT p.*, n_added, n_removed, n_corrected, CASE
            WHEN v.who IS NULL THEN 0
            {if dynamic}
            WHEN dynamic AND earlier.sd > later.sd
                THEN irt._career_move(earlier, later, {theta: turn * theta_before, sd: sd_before})
            WHEN dynamic THEN -irt._career_move(later, earlier, {theta: theta_after, sd: sd_after})
            {end}
            ELSE (later.theta - earlier.theta) * least(1, pow(sd_after / later.sd, 2))
        END AS moved, has_votes AND point_before + point_after >= 0 AS is_told
        FROM _people p LEFT JOIN _rescored v USING (who), _old
        -- Two fits that were not equated may have opposite signs.
        {if dynamic}, (
            SELECT CASE WHEN covar_pop(o.theta, n.theta) < 0 THEN -1 ELSE 1 END AS turn
            FROM (FROM irt.ideal_points SEMI JOIN _old USING (serial, dim)) o
            JOIN (FROM irt.ideal_points SEMI JOIN _fit USING (serial, dim)) n
                ON o.subject = n.subject AND o.term = n.term
        ) {end}
    )
SELECT
    p.subject, p.name, p.term, p.party, p.ideology, p.theta_before, p.theta_after,
    p.theta_after - p.theta_before AS change,
    CASE WHEN is_told THEN p.moved {if stored_changes} ELSE k.moved {end} END AS own_votes,
    change - own_votes AS everything_else, p.sd_before, p.sd_after,
    CASE WHEN is_told THEN coalesce(n_added, 0) {if stored_changes} ELSE k.added {end} END AS n_added,
    CASE WHEN is_told THEN coalesce(n_removed, 0) {if stored_changes} ELSE k.removed {end} END
        AS n_removed,
    CASE WHEN is_told THEN coalesce(n_corrected, 0) {if stored_changes} ELSE k.corrected {end} END
        AS n_corrected
FROM _explained p
{if stored_changes}
LEFT JOIN (
    SELECT k.subject AS whose, k.term AS its_term, k.own_votes AS moved, k.n_added AS added,
        k.n_removed AS removed, k.n_corrected AS corrected
    FROM irt._own_votes k JOIN _fit f USING (serial, dim) JOIN _old e ON e.serial = k.earlier
) k ON k.whose = p.subject AND k.its_term IS NOT DISTINCT FROM p.term
{end}
ORDER BY p.point_after, p.point_before;

-- One line for each added, removed or corrected vote, the weightiest first. `effect` is the change
-- in the vote's pull on the later score, times that score's variance. Follows and counts have none.
CREATE OR REPLACE MACRO irt.changed_votes(
    m, since := NULL, version := NULL, as_of := NULL, dim := 1, subject := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, irt._one(dim), '{stamp}', given := subject, also := since,
            kinds := ['scale', 'types'])
    ),
    _old AS MATERIALIZED (
        SELECT e.dim, true AS has_votes, CASE WHEN e.has_votes THEN e.serial
            WHEN e.is_export THEN irt._unless_export(NULL, true, 'votes') ELSE error(
            'One of the two versions was pruned, and holds no votes. `changes` has their scores.')
        END AS serial
        FROM irt._earlier('_fit') e
    ),
    _people AS MATERIALIZED (FROM irt._matched('_old', '_fit')),
    _versions AS MATERIALIZED (FROM irt._sides('_old', '_fit')),
    _options AS MATERIALIZED (FROM irt._choices('_versions')),
    _lines AS (FROM irt._sided_answers('_versions', '_options')),
    _voters AS (FROM irt._matched_points('_versions', '_people')),
    _later AS (
        SELECT point, p.subject, p.term, p.dim, theta
        FROM irt.ideal_points p SEMI JOIN _fit f USING (serial)
    ),
    _changed AS (
        SELECT
            v.who, v.sign, c.item, c.response, c.slopes, c.below, c.above, c.likelihood, c.link,
            c.extras, c.level, c.item_covariance, c.bends,
            irt._features(t.thetas, c.bends) AS place, irt._products(place) AS products,
            f.dim AS axis
        FROM irt._differing('_voters', '_lines') v
        JOIN _options c USING (choice)
        JOIN irt._vectors('_later') t ON t.point = v.who, _fit f
        WHERE c.has_parameters
    ),
    _pulls AS (
        SELECT
            who, item, any_value(response) FILTER (sign < 0) AS response_before,
            any_value(response) FILTER (sign > 0) AS response_after,
            sum(sign * irt._derivative(list_transform(slopes, lambda slope, a:
                gradient * slope + by_variance * irt._variance_gradient(item_covariance, place, a)
            ), place, axis, bends)) AS pull
        FROM irt._averaged('_changed') GROUP BY who, item
    )
SELECT
    p.subject, p.name, p.term, v.item, v.response_before, v.response_after,
    v.pull * p.sd_after * p.sd_after AS effect
FROM _pulls v JOIN _people p USING (who)
ORDER BY abs(effect) DESC, p.who, v.item;
