//! Fuzzing of Redis's URL, and of the script's replies. Nothing is dialled.

use super::address::{resolve, without_password};
use super::wire::{Message, Reply, parse};
use crate::store::statement::Type;
use crate::store::statement::value::Value;

pub const URLS: &[&str] =
    &["redis://user:p%40ss@db.test:6380/2?prefix=a:", "redis://:password@[::1]", "rediss://db.test?cacert=ca.pem"];

/// The URL that is shown has no password, and names the same data.
pub fn url(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Some(shown) = without_password(&text) else { return false };
    let url = url::Url::parse(&shown).unwrap();
    assert_eq!(url.password(), None);
    // TLS would read the files that the URL names.
    if url.scheme() == "redis"
        && let Ok(address) = resolve(&text)
    {
        let mut anonymous = url;
        anonymous.set_username("").unwrap();
        let again = resolve(anonymous.as_str()).unwrap();
        assert_eq!((again.login.db(), again.prefix), (address.login.db(), address.prefix));
    }
    true
}

pub fn replies() -> Vec<Vec<u8>> {
    let huge = Value::List(vec![Value::Int(70_000), Value::Text("name".into())]);
    let rows = [
        vec![Value::Null, Value::Int(-7), Value::Int(i64::MAX), Value::Real(0.5)],
        vec![Value::Text("é1".into()), Value::Bytes(vec![0xff, 0].into()), huge],
    ];
    rows.map(|row| Message::of(&row).0).into()
}

/// Each value of a row is unreadable, or is the same after it has been sent back.
pub fn reply(input: &[u8]) -> bool {
    let Ok(row) = parse(input) else { return false };
    let Ok(items) = Reply(&row).items() else { return false };
    for item in items {
        for kind in [None, Some(Type::Int), Some(Type::Real), Some(Type::Text), Some(Type::Bytes)] {
            let Ok(value) = item.value(kind) else { continue };
            let sent = Message::of(std::slice::from_ref(&value)).0;
            let returned = parse(&sent).unwrap();
            let [again] = Reply(&returned).parts().unwrap();
            // Lua holds a wide integer as a string, which only a column's type tells from text.
            let is_wide = |value: &Value| matches!(*value, Value::Int(int) if super::wire::wide(int).is_some());
            let kind = if is_wide(&value) { Some(Type::Int) } else { kind };
            if !matches!(&value, Value::List(parts) if is_wide(&parts[0])) {
                assert_eq!(format!("{:?}", again.value(kind).unwrap()), format!("{value:?}"));
            }
        }
    }
    true
}
