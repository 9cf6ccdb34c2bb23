//! The data that the builder hands over beside the bundle, such as locales. What is kept of it is in the snapshot.

use std::cell::RefCell;
use std::collections::BTreeMap;

thread_local! {
    static FILES: RefCell<BTreeMap<String, Vec<u8>>> = const { RefCell::new(BTreeMap::new()) };
}

pub fn add(name: String, bytes: Vec<u8>) {
    FILES.with_borrow_mut(|files| files.insert(name, bytes));
}

pub fn take(name: &str) -> Option<Vec<u8>> {
    FILES.with_borrow_mut(|files| files.remove(name))
}
