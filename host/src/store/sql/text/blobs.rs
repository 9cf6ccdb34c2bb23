//! The statements for blobs, their pieces, their holds and their releases.

use super::{Sql, statements};

statements! {
    CHARGE_NEW_BLOB = "INSERT INTO blob_usage VALUES ($1, 1, $2) ON CONFLICT (namespace)
                       DO UPDATE SET blobs = blob_usage.blobs + 1, bytes = blob_usage.bytes + $2
                       WHERE blob_usage.bytes + $2 <= $3 AND blob_usage.blobs < $4";
    // Every transaction that locks both rows locks the blob's first.
    CHARGE_UPLOAD = {
        sqlite: "UPDATE blob_usage SET bytes = bytes + $2 WHERE namespace = $1 AND bytes + $2 <= $3
                 AND (SELECT state FROM blobs WHERE id = $4) = 'uploading'",
        postgres: "UPDATE blob_usage SET bytes = bytes + $2 WHERE namespace = $1 AND bytes + $2 <= $3
                   AND (SELECT state FROM blobs WHERE id = $4 FOR UPDATE) = 'uploading'",
    };
    REFUND_BLOB = "UPDATE blob_usage SET blobs = blobs - 1, bytes = bytes - (SELECT bytes FROM blobs WHERE id = $1)
                   WHERE namespace = (SELECT namespace FROM blobs WHERE id = $1 AND state = 'removed')";
    BLOB_BYTES = "SELECT bytes FROM blob_usage WHERE namespace = $1";
    BLOB_USAGE = "SELECT namespace, blobs, bytes FROM blob_usage WHERE namespace > '' ORDER BY namespace";
    // One statement reads both sides, so that they are of one moment.
    BLOB_USAGE_TWICE = "SELECT namespace, blobs, bytes FROM blob_usage WHERE namespace > '' AND (blobs != 0 OR bytes != 0)
                        UNION ALL SELECT namespace, count(*), CAST(sum(bytes) AS bigint) FROM blobs
                        WHERE id > '' AND state != 'removed' GROUP BY namespace";

    ADD_BLOB = "INSERT INTO blobs VALUES ($1, $2, $3, $4, $5, $6, 'uploading', $6)";
    GROW_UPLOAD = "UPDATE blobs SET bytes = bytes + $2 WHERE id = $1 AND state = 'uploading'";
    TOUCH_UPLOAD = "UPDATE blobs SET touched_at = $2 WHERE id = $1 AND state = 'uploading'";
    FINISH_UPLOAD = "UPDATE blobs SET state = 'whole', touched_at = NULL WHERE id = $1";
    BLOB_STATE = "SELECT state FROM blobs WHERE id = $1";
    BLOB = "SELECT id, namespace, type, bytes, uploaded_by FROM blobs WHERE id = $1 AND namespace = $2
            AND state = 'whole'";
    ALL_BLOBS = {
        sqlite: "SELECT id, namespace, type, bytes, uploaded_by,
                 coalesce((SELECT 1 FROM holds INDEXED BY holds_by_blob WHERE blob = blobs.id
                 AND (SELECT 1 FROM runs WHERE key = run) = 1 LIMIT 1),
                 (SELECT 1 FROM schedule_holds INDEXED BY schedule_holds_by_blob WHERE blob = blobs.id LIMIT 1),
                 (SELECT 1 FROM blob_releases WHERE blob = blobs.id LIMIT 1), 0)
                 FROM blobs WHERE id > $1 AND state = 'whole' ORDER BY id LIMIT $2",
        postgres: "SELECT id, namespace, type, bytes, uploaded_by,
                   coalesce((SELECT 1 FROM holds WHERE blob = blobs.id
                   AND (SELECT 1 FROM runs WHERE key = run) = 1 LIMIT 1),
                   (SELECT 1 FROM schedule_holds WHERE blob = blobs.id LIMIT 1),
                   (SELECT 1 FROM blob_releases WHERE blob = blobs.id LIMIT 1), 0)
                   FROM blobs WHERE id > $1 AND state = 'whole' ORDER BY id LIMIT $2",
    };
    SILENT_UPLOADS = "SELECT id, touched_at FROM blobs WHERE touched_at > 0 AND touched_at <= $1
                      ORDER BY touched_at LIMIT $2";
    REMOVED_BLOBS = "SELECT id FROM blobs WHERE touched_at = 0 LIMIT $1";
    ABANDON_BLOB = "UPDATE blobs SET state = 'removed', touched_at = 0 WHERE id = $1 AND state != 'removed'
                    AND (touched_at + 0 = $2 OR $2 IS NULL)";
    // Waits for every commit that is adding a hold on the blob, so that the next statement sees those holds.
    LOCK_BLOB = "UPDATE blobs SET state = state WHERE id = $1";
    REMOVE_UNHELD_BLOB = {
        sqlite: "UPDATE blobs SET state = 'removed', touched_at = 0 WHERE id = $1
                 AND NOT EXISTS (SELECT 1 FROM holds INDEXED BY holds_by_blob WHERE blob = $1)
                 AND NOT EXISTS (SELECT 1 FROM schedule_holds INDEXED BY schedule_holds_by_blob WHERE blob = $1)
                 AND NOT EXISTS (SELECT 1 FROM blob_releases WHERE blob = $1)",
        postgres: "UPDATE blobs SET state = 'removed', touched_at = 0 WHERE id = $1
                   AND NOT EXISTS (SELECT 1 FROM holds WHERE blob = $1)
                   AND NOT EXISTS (SELECT 1 FROM schedule_holds WHERE blob = $1)
                   AND NOT EXISTS (SELECT 1 FROM blob_releases WHERE blob = $1)",
    };
    DELETE_BLOB = "DELETE FROM blobs WHERE id = $1 AND state = 'removed'
                   AND NOT EXISTS (SELECT 1 FROM blob_pieces WHERE blob = $1)";

    ADD_PIECE = "INSERT INTO blob_pieces VALUES ($1, $2, $3, $4)";
    PIECE = "SELECT number, checksum, bytes FROM blob_pieces WHERE blob = $1 AND number = $2";
    PURGE_PIECES = "DELETE FROM blob_pieces WHERE blob = $1 AND (SELECT state FROM blobs WHERE id = $1) = 'removed'
                    AND number < (SELECT min(number) FROM blob_pieces WHERE blob = $1) + $2";

    // The ids are a JSON array. `FOR SHARE` waits for a sweep that is deciding about a blob, and then sees its decision.
    ADD_HOLDS = {
        sqlite: "INSERT INTO holds SELECT $1, $2, blobs.id FROM json_each($3) CROSS JOIN blobs ON blobs.id = value
                 WHERE state = 'whole' AND namespace = coalesce($4, (SELECT namespace FROM runs WHERE key = $1))",
        postgres: "INSERT INTO holds SELECT $1, $2, id FROM blobs
                   WHERE id = ANY (ARRAY (SELECT json_array_elements_text($3::text::json))) AND state = 'whole'
                   AND namespace = coalesce($4, (SELECT namespace FROM runs WHERE key = $1)) FOR SHARE",
    };
    HOLDS = "SELECT seq, blob, coalesce((SELECT 1 FROM blobs WHERE id = blob AND state = 'whole'), 0) FROM holds
             WHERE run = $1 AND seq > $2 AND seq <= $3";
    RELEASE_HOLDS = "INSERT INTO blob_releases SELECT blob, $3 FROM holds WHERE run = $1 AND seq <= $2
                     ON CONFLICT DO NOTHING";
    DELETE_HOLDS = "DELETE FROM holds WHERE run = $1 AND seq <= $2";
    // The run's input keeps its holds, as does an entry that an event or a child still points to. A trim spares those.
    RELEASE_EXPIRED_HOLDS = {
        sqlite: "INSERT INTO blob_releases SELECT blob, $3 FROM holds WHERE run = $1 AND seq > 1 AND seq < $2
                 AND (SELECT 1 FROM events WHERE run = $1 AND seq = holds.seq) IS NULL
                 AND (SELECT 1 FROM children INDEXED BY children_by_seq WHERE run = $1 AND seq = holds.seq LIMIT 1) IS NULL
                 ON CONFLICT DO NOTHING",
        postgres: "INSERT INTO blob_releases SELECT blob, $3 FROM holds WHERE run = $1 AND seq > 1 AND seq < $2
                   AND (SELECT 1 FROM events WHERE run = $1 AND seq = holds.seq) IS NULL
                   AND (SELECT 1 FROM children WHERE run = $1 AND seq = holds.seq LIMIT 1) IS NULL
                   ON CONFLICT DO NOTHING",
    };
    DELETE_EXPIRED_HOLDS = {
        sqlite: "DELETE FROM holds WHERE run = $1 AND seq > 1 AND seq < $2
                 AND (SELECT 1 FROM events WHERE run = $1 AND seq = holds.seq) IS NULL
                 AND (SELECT 1 FROM children INDEXED BY children_by_seq WHERE run = $1 AND seq = holds.seq LIMIT 1) IS NULL",
        postgres: "DELETE FROM holds WHERE run = $1 AND seq > 1 AND seq < $2
                   AND (SELECT 1 FROM events WHERE run = $1 AND seq = holds.seq) IS NULL
                   AND (SELECT 1 FROM children WHERE run = $1 AND seq = holds.seq LIMIT 1) IS NULL",
    };

    ADD_SCHEDULE_HOLDS = {
        sqlite: "INSERT INTO schedule_holds SELECT $1, $2, blobs.id FROM json_each($3)
                 CROSS JOIN blobs ON blobs.id = value WHERE state = 'whole' AND namespace = $1",
        postgres: "INSERT INTO schedule_holds SELECT $1::text, $2, id FROM blobs
                   WHERE id = ANY (ARRAY (SELECT json_array_elements_text($3::text::json))) AND state = 'whole'
                   AND namespace = $1 FOR SHARE",
    };
    RELEASE_SCHEDULE_HOLDS = "INSERT INTO blob_releases SELECT blob, $3 FROM schedule_holds
                              WHERE namespace = $1 AND name = $2 ON CONFLICT DO NOTHING";
    DELETE_SCHEDULE_HOLDS = "DELETE FROM schedule_holds WHERE namespace = $1 AND name = $2";

    ADD_RELEASE = "INSERT INTO blob_releases VALUES ($1, $2)";
    RELEASED_BLOBS = {
        sqlite: "SELECT blob FROM blob_releases INDEXED BY blob_releases_by_time WHERE released_at <= $1
                 ORDER BY released_at LIMIT $2",
        postgres: "SELECT blob FROM blob_releases WHERE released_at <= $1 ORDER BY released_at LIMIT $2",
    };
    FORGET_RELEASES = "DELETE FROM blob_releases WHERE blob = $1 AND released_at + 0 <= $2";
}
