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
    WHEN (SELECT list(d.name ORDER BY d.dim) FROM irt.dimensions d WHERE d.serial = v.serial)
        IS DISTINCT FROM
        (SELECT list(d.name ORDER BY d.dim) FROM irt.dimensions d WHERE d.serial = w.serial)
    THEN error(
        'The two versions differ in the names or the order of their dimensions. Join their '
        || 'scores yourself, with version := and dim := for each.')
    ELSE v.serial
END AS serial, w.dim, w.is_export, NOT w.is_export
    AND NOT EXISTS (FROM irt._reduced r WHERE r.serial IN (w.serial, v.serial)) AS has_votes
FROM _wanted w LEFT JOIN irt.versions v ON v.model = w.model AND v.version = w.number;

-- One line for each line of either version's scores, numbered by `who`. Where `later` is given a
-- subject, only those of its lines.
CREATE OR REPLACE MACRO irt._matched(earlier, later) AS TABLE
WITH _who AS MATERIALIZED (FROM irt._subject(later, 1, true))
SELECT
    coalesce(n.point, -1 - o.point) AS who, o.point AS point_before, n.point AS point_after,
    coalesce(n.subject, o.subject) AS subject, coalesce(n.term, o.term) AS term,
    unnest(CASE
        WHEN n.point IS NULL THEN {name: o.name, party: o.party, ideology: o.ideology}
        ELSE {name: n.name, party: n.party, ideology: n.ideology}
    END),
    o.theta AS theta_before, n.theta AS theta_after, o.sd AS sd_before,
    n.sd AS sd_after
FROM (
    SELECT p.* FROM irt.ideal_points p SEMI JOIN query_table(earlier) f USING (serial, dim)
) o
FULL JOIN (
    SELECT p.* FROM irt.ideal_points p SEMI JOIN query_table(later) f USING (serial, dim)
) n ON o.subject = n.subject AND o.term IS NOT DISTINCT FROM n.term
JOIN _who w ON true WHERE w.subject_index IS NULL OR n.subject_index = w.subject_index;

-- One line for each level of an item in either version. `choice` numbers the responses, and each
-- takes the later version's parameters where that has them.
-- An item that either version left out as unanimous `is_excused`: its votes are no one's change.
CREATE OR REPLACE MACRO irt._choices(earlier, later) AS TABLE
WITH _either AS (
    SELECT false AS is_later, * FROM irt._levels(earlier)
    UNION ALL SELECT true, * FROM irt._levels(later)
)
SELECT
    is_later, answer, item, likelihood, link, bends, extras, level, slopes, below, above,
    item_covariance, CASE
        WHEN n_levels = 2 AND link <> 'log' THEN ['no', 'yes'][level + 1] ELSE codes[1]
    END AS response,
    dense_rank() OVER (ORDER BY item) AS question,
    dense_rank() OVER (ORDER BY item, codes[1]) AS choice,
    is_later OR count(*) OVER (ORDER BY item, codes[1] RANGE CURRENT ROW) = 1 AS has_parameters,
    item IN (
        SELECT d.item FROM irt.dropped d
        SEMI JOIN (
            SELECT serial FROM query_table(earlier) UNION ALL SELECT serial FROM query_table(later)
        ) f USING (serial)
        WHERE d.reason = 'unanimous'
    ) AS is_excused
FROM _either;

-- The choices of each `who` that is in both versions, as the bits of `before` and `after`: bit b of
-- `word` w is the choice 64 w + b. An excused vote is the later one both times.
-- Whole words are compared, where a join would have to pair every vote.
CREATE OR REPLACE MACRO irt._choice_words(earlier, later, matched, choices) AS TABLE
WITH
    _bits AS MATERIALIZED (
        SELECT
            is_later, answer, (choice >> 6)::INTEGER AS word,
            1::UBIGINT << (choice & 63)::UBIGINT AS bit,
            bit * (is_later = is_excused)::UBIGINT AS before, bit * is_later::UBIGINT AS after
        FROM query_table(choices)
    ),
    _then AS MATERIALIZED (
        SELECT who, point_before AS point FROM query_table(matched)
        WHERE point_before + point_after >= 0
    ),
    _now AS (SELECT who, who AS point FROM _then),
    _cast AS (
        SELECT who, word, before, after
        FROM irt._stored_votes_at(earlier, '_then')
        JOIN (FROM _bits WHERE NOT is_later) USING (answer)
        UNION ALL
        SELECT who, word, before, after
        FROM irt._stored_votes_at(later, '_now') JOIN (FROM _bits WHERE is_later) USING (answer)
    )
SELECT who, word, bit_or(before) AS before, bit_or(after) AS after FROM _cast GROUP BY who, word;

CREATE OR REPLACE MACRO irt._choices_in(word, bits) AS
[64 * word + b FOR b IN range(64) IF (bits >> b::UBIGINT) & 1 = 1];

-- One line for each vote that differs: `who`, and its `before` and `after` as `choice`, NULL where
-- it was not cast.
CREATE OR REPLACE MACRO irt._differing(words, choices) AS TABLE
SELECT
    who, max(choice) FILTER (NOT is_after) AS before, max(choice) FILTER (is_after) AS after
FROM (
    SELECT
        who, unnest(irt._choices_in(word, xor(before, after))) AS choice,
        (after >> (choice & 63)::UBIGINT) & 1 = 1 AS is_after
    FROM query_table(words) WHERE before <> after
)
JOIN (SELECT DISTINCT choice, question FROM query_table(choices)) USING (choice)
GROUP BY who, question;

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
    _options AS MATERIALIZED (FROM irt._choices('_old', '_fit')),
    _words AS MATERIALIZED (
        SELECT w.* FROM irt._choice_words('_old', '_fit', '_people', '_options') w, _old
        WHERE has_votes
    ),
    _movers AS MATERIALIZED (
        SELECT
            who, count(*) FILTER (before IS NULL) AS n_added,
            count(*) FILTER (after IS NULL) AS n_removed, count(before + after) AS n_corrected
        FROM irt._differing('_words', '_options') GROUP BY who
    ),
    -- A mover is scored twice: as 2 * who with the earlier votes, and as the next with the later.
    _records AS MATERIALIZED (
        SELECT who, list(choice) AS choices
        FROM (
            SELECT who, unnest(irt._choices_in(word, bits)) AS choice FROM (
                SELECT unnest([2 * who, 2 * who + 1]) AS who, word, unnest([before, after]) AS bits
                FROM _words SEMI JOIN _movers USING (who)
            )
        )
        GROUP BY who
    ),
    _cells AS (
        SELECT who, item, coalesce(try_cast(response AS DOUBLE), level) AS amount
        FROM (SELECT who, unnest(choices) AS choice FROM _records, irt._occurrence_fit('_fit'))
        JOIN (FROM _options WHERE has_parameters) USING (choice)
    ),
    _cast AS MATERIALIZED (FROM _records WHERE NOT EXISTS (FROM irt._occurrence_fit('_fit'))),
    _fixed AS MATERIALIZED (FROM _options WHERE has_parameters AND EXISTS (FROM _cast)),
    _scored AS MATERIALIZED (
        FROM irt._posterior('_fit', '_cast', '_fixed') SEMI JOIN _fit f USING (dim)
        UNION ALL BY NAME FROM irt._occurrence_posterior('_fit', '_cells')
    ),
    _unknown AS (
        SELECT s.prior_mean[f.dim] AS theta, f.dynamic FROM irt._scoring s JOIN _fit f USING (serial)
    ),
    _own AS (
        SELECT who, CASE
            WHEN NOT dynamic THEN (later.theta - earlier.theta) * least(1, pow(sd_after / later.sd, 2))
            WHEN earlier.sd > later.sd
                THEN irt._career_move(earlier, later, {theta: side * theta_before, sd: sd_before})
            ELSE -irt._career_move(later, earlier, {theta: theta_after, sd: sd_after})
        END AS moved
        FROM (
            SELECT
                p.*, u.dynamic, side,
                {theta: coalesce(o.theta, u.theta), sd: coalesce(o.sd, 1)} AS earlier,
                {theta: coalesce(n.theta, u.theta), sd: coalesce(n.sd, 1)} AS later
            FROM _people p SEMI JOIN _movers USING (who)
            JOIN _unknown u ON true
            JOIN (  -- two fits that were not equated may have opposite signs
                SELECT CASE WHEN covar_pop(theta_before, theta_after) < 0 THEN -1 ELSE 1 END AS side
                FROM _people
            ) ON true
            LEFT JOIN _scored o ON o.who = 2 * p.who
            LEFT JOIN _scored n ON n.who = 2 * p.who + 1
        )
    )
SELECT
    p.subject, p.name, p.term, p.party, p.ideology, p.theta_before, p.theta_after,
    p.theta_after - p.theta_before AS change,
    CASE WHEN v.who IS NOT NULL THEN w.moved
        WHEN change IS NOT NULL AND e.has_votes THEN 0 ELSE k.moved
    END AS own_votes,
    change - own_votes AS everything_else, p.sd_before, p.sd_after,
    CASE WHEN change IS NOT NULL AND e.has_votes THEN coalesce(v.n_added, 0) ELSE k.added END
        AS n_added,
    CASE WHEN change IS NOT NULL AND e.has_votes THEN coalesce(v.n_removed, 0) ELSE k.removed END
        AS n_removed,
    CASE WHEN change IS NOT NULL AND e.has_votes THEN coalesce(v.n_corrected, 0) ELSE k.corrected END
        AS n_corrected
FROM _people p
JOIN _old e ON true
LEFT JOIN _movers v USING (who)
LEFT JOIN _own w USING (who)
LEFT JOIN (
    SELECT k.subject AS whose, k.term AS its_term, k.own_votes AS moved, k.n_added AS added,
        k.n_removed AS removed, k.n_corrected AS corrected
    FROM irt._own_votes k JOIN _fit f USING (serial, dim) JOIN _old e ON e.serial = k.earlier
) k ON k.whose = p.subject AND k.its_term IS NOT DISTINCT FROM p.term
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
        SELECT e.dim, CASE WHEN e.has_votes THEN e.serial
            WHEN e.is_export THEN irt._unless_export(NULL, true, 'votes') ELSE error(
            'One of the two versions was pruned, and holds no votes. `changes` has their scores.')
        END AS serial
        FROM irt._earlier('_fit') e
    ),
    _people AS MATERIALIZED (FROM irt._matched('_old', '_fit')),
    _options AS MATERIALIZED (FROM irt._choices('_old', '_fit')),
    _words AS (FROM irt._choice_words('_old', '_fit', '_people', '_options')),
    _later AS (SELECT p.* FROM irt.ideal_points p SEMI JOIN _fit f USING (serial)),
    _changed AS (
        SELECT
            v.who, v.sign, c.question, c.item, c.response, c.slopes, c.below, c.above,
            c.likelihood, c.link, c.extras, c.level, c.item_covariance, c.bends,
            irt._features(t.thetas, c.bends) AS place, irt._products(place) AS products,
            f.dim AS axis
        FROM (
            SELECT who, unnest([-1, 1]) AS sign, unnest([before, after]) AS choice
            FROM irt._differing('_words', '_options')
        ) v
        JOIN _options c USING (choice)
        JOIN irt._vectors('_later') t ON t.point = v.who, _fit f
        WHERE c.has_parameters
    ),
    _pulls AS (
        SELECT
            who, question, any_value(item) AS item,
            any_value(response) FILTER (sign < 0) AS response_before,
            any_value(response) FILTER (sign > 0) AS response_after,
            sum(sign * irt._derivative(list_transform(slopes, lambda slope, a:
                gradient * slope + by_variance * irt._variance_gradient(item_covariance, place, a)
            ), place, axis, bends)) AS pull
        FROM irt._averaged('_changed') GROUP BY who, question
    )
SELECT
    p.subject, p.name, p.term, v.item, v.response_before, v.response_after,
    v.pull * p.sd_after * p.sd_after AS effect
FROM _pulls v JOIN _people p USING (who)
ORDER BY abs(effect) DESC, p.who, v.question;
