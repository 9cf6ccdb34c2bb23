//! Looks at an installation in Redis, and changes it, behind its hosts' backs.

use std::collections::BTreeSet;

use rusqlite::types::Value as Sql;
use stepwell::Database;
use stepwell::internal::redis::Installation;
use stepwell::internal::transfer::{self, Rows, Table, Value};

use super::root;

pub async fn connect_to_redis(url: &str) -> redis::aio::MultiplexedConnection {
    let client = redis::Client::open(url).unwrap();
    let patient = redis::AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    client.get_multiplexed_async_connection_with_config(&patient).await.unwrap()
}

/// Sends one command to the server of that URL.
pub async fn ask_redis<T: redis::FromRedisValue>(url: &str, command: &[&str]) -> T {
    redis::cmd(command[0]).arg(&command[1..]).query_async(&mut connect_to_redis(url).await).await.unwrap()
}

/// Returns the full name of one of the installation's keys.
pub fn redis_key(url: &str, name: &str) -> String {
    format!("{}{name}", url.split_once("prefix=").map_or("stepwell:", |(_, prefix)| prefix))
}

fn rows_of(db: &rusqlite::Connection, table: &Table) -> Rows {
    let columns = Vec::from_iter(table.columns.iter().map(|&(name, _)| name)).join(", ");
    let mut query = db.prepare(&format!("SELECT {columns} FROM {}", table.name)).unwrap();
    let value = |row: &rusqlite::Row, at| match row.get_unwrap(at) {
        Sql::Null => Value::Null,
        Sql::Integer(int) => Value::Int(int),
        Sql::Real(real) => Value::Real(real),
        Sql::Text(text) => Value::Text(text.into()),
        Sql::Blob(bytes) => Value::Bytes(bytes.into()),
    };
    let rows = query.query_map([], |row| Ok((0..table.columns.len()).map(|at| value(row, at)).collect()));
    rows.unwrap().map(Result::unwrap).collect()
}

fn without(rows: &Rows, others: &Rows) -> Rows {
    let others = BTreeSet::from_iter(others.iter().map(|row| format!("{row:?}")));
    rows.iter().filter(|row| !others.contains(&format!("{row:?}"))).cloned().collect()
}

/// Runs SQLite's SQL on a copy of the tables that it names, and writes back the rows that it has changed. So the tests
/// inspect and damage every store with the same statements.
pub(super) async fn query(url: &str, sql: &str) -> Vec<String> {
    let db = rusqlite::Connection::open_in_memory().unwrap();
    for format in [1, 2] {
        let schema = root().join(format!("host/src/store/sqlite/schema-{format}.sql"));
        db.execute_batch(&std::fs::read_to_string(schema).unwrap()).unwrap();
    }
    let mut installation = Installation::open(&Database::new(url).allow_unsafe_redis(true)).await.unwrap();
    let words = BTreeSet::from_iter(sql.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
    let tables = Vec::from_iter(transfer::every_table().into_iter().filter(|table| words.contains(table.name)));
    for table in &tables {
        let (names, marks): (Vec<_>, Vec<_>) = table.columns.iter().map(|&(name, _)| (name, "?")).unzip();
        let insert = format!("INSERT INTO {} ({}) VALUES ({})", table.name, names.join(", "), marks.join(", "));
        let add = async |rows: Rows| {
            for row in rows {
                db.prepare_cached(&insert).unwrap().execute(rusqlite::params_from_iter(row)).unwrap();
            }
            Ok(())
        };
        transfer::read_table(&mut installation, table, add).await.unwrap();
    }
    if sql.starts_with("SELECT") {
        let mut query = db.prepare(sql).unwrap();
        let text = |value| if let Sql::Text(text) = value { text } else { format!("{value:?}").replace("Integer", "") };
        let firsts = query.query_map([], |row| row.get(0).map(text)).unwrap();
        return firsts.map(|text| text.unwrap().trim_matches(['(', ')']).into()).collect();
    }
    let before = Vec::from_iter(tables.iter().map(|table| rows_of(&db, table)));
    db.execute_batch(sql).unwrap();
    for (table, before) in tables.iter().zip(before) {
        let after = rows_of(&db, table);
        installation.replace(table, &without(&before, &after), without(&after, &before)).await.unwrap();
    }
    Vec::new()
}
