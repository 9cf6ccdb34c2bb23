//! Turns a store's data into files, and those files back into a store.

use super::*;

pub fn name_of(store: StoreKind) -> &'static str {
    match store {
        StoreKind::Sqlite => "sqlite",
        StoreKind::Postgres => "postgres",
        StoreKind::Redis => "redis",
    }
}

/// Returns a folder whose commands use a new store, and the store's URL if it has a server.
pub async fn folder_on(store: StoreKind) -> (Folder, Option<String>) {
    let folder = Folder::new();
    let url = if store == StoreKind::Sqlite { None } else { Some(store.new_database().await) };
    let database = url.as_ref().map(|url| format!("database = {url:?}\n")).unwrap_or_default();
    folder.write("stepwell.toml", database + SETTINGS);
    (folder, url)
}

/// Like `folder_on`, with the data that the release left in that store.
pub async fn thaw(release: &Path, store: StoreKind) -> (Folder, Option<String>) {
    let (folder, url) = folder_on(store).await;
    unpack(release, name_of(store), &folder.data());
    match (store, &url) {
        (StoreKind::Postgres, Some(url)) => drop(query(url, &read(&folder.data(), "dump.sql")).await),
        (StoreKind::Redis, Some(url)) => {
            load_redis(url, &std::fs::read(folder.data().join("keys.msgpack")).unwrap()).await
        }
        _ => {}
    }
    (folder, url)
}

/// Returns the name and the content of each file that holds the data of a host that has stopped.
pub async fn files_of(folder: &Folder, store: StoreKind, url: Option<&str>) -> Vec<(String, Vec<u8>)> {
    let names = ["stepwell.db", "stepwell.db-wal", "in-use", "secret.key"].into_iter();
    let mut files =
        Vec::from_iter(names.filter_map(|name| Some((name.into(), std::fs::read(folder.data().join(name)).ok()?))));
    match (store, url) {
        (StoreKind::Postgres, Some(url)) => files.push(("dump.sql".into(), dump_postgres(url))),
        (StoreKind::Redis, Some(url)) => files.push(("keys.msgpack".into(), dump_redis(url).await)),
        _ => {}
    }
    files
}

fn dump_postgres(url: &str) -> Vec<u8> {
    let dump = std::process::Command::new("pg_dump").args(["--inserts", "--no-owner", url]).output().unwrap();
    assert!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
    let dump = String::from_utf8(dump.stdout).unwrap();
    // What is left needs no psql.
    Vec::from_iter(dump.lines().filter(|line| !line.starts_with('\\'))).join("\n").into()
}

/// Returns a command for each key, as an array in MessagePack: its name, the key without its prefix, and its arguments.
/// Redis's own `DUMP` would do, but a server refuses that of a newer version.
async fn dump_redis(url: &str) -> Vec<u8> {
    let (prefix, mut dump) = (redis_key(url, ""), Vec::new());
    let mut keys: Vec<String> = ask_redis(url, &["KEYS", &format!("{prefix}*")]).await;
    keys.sort();
    for key in &keys {
        assert_eq!(ask_redis::<i64>(url, &["TTL", key]).await, -1, "{key} expires");
        let (write, arguments): (_, Vec<Vec<u8>>) = match &*ask_redis::<String>(url, &["TYPE", key]).await {
            "hash" => ("HSET", ask_redis(url, &["HGETALL", key]).await),
            "list" => ("RPUSH", ask_redis(url, &["LRANGE", key, "0", "-1"]).await),
            "zset" => {
                let mut pairs: Vec<_> = ask_redis(url, &["ZRANGE", key, "0", "-1", "WITHSCORES"]).await;
                // `ZADD` takes each score before its member.
                pairs.reverse();
                ("ZADD", pairs)
            }
            other => panic!("{key} is a {other}, which the dump cannot hold yet"),
        };
        let words = [write.into(), key[prefix.len()..].into()].into_iter().chain(arguments);
        rmpv::encode::write_value(&mut dump, &words.map(rmpv::Value::Binary).collect()).unwrap();
    }
    dump
}

async fn load_redis(url: &str, mut dump: &[u8]) {
    let mut commands = ::redis::pipe();
    while !dump.is_empty() {
        let command = rmpv::decode::read_value(&mut dump).unwrap();
        let words = Vec::from_iter(command.as_array().unwrap().iter().map(|word| word.as_slice().unwrap()));
        let [name, key] = [words[0], words[1]].map(|word| str::from_utf8(word).unwrap());
        commands.cmd(name).arg(redis_key(url, key)).arg(&words[2..]);
    }
    commands.exec_async(&mut connect_to_redis(url).await).await.unwrap();
}
