//! A map from a run to a value that tasks share. The value exists for as long as some task holds it.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::rows::RunKey;

type Table<T> = Arc<Mutex<HashMap<RunKey, (Arc<T>, usize)>>>;

#[derive(Default)]
pub struct PerRun<T>(Table<T>);

pub struct Held<T> {
    table: Table<T>,
    run: RunKey,
    value: Arc<T>,
}

impl<T: Default> PerRun<T> {
    /// Returns the run's value, and creates that value if no task holds it.
    pub fn hold(&self, run: RunKey) -> Held<T> {
        let mut table = self.0.lock();
        let (value, holders) = table.entry(run).or_default();
        *holders += 1;
        Held { table: self.0.clone(), run, value: value.clone() }
    }

    /// Returns the run's value if some task holds it.
    pub fn peek(&self, run: RunKey) -> Option<Arc<T>> {
        self.0.lock().get(&run).map(|(value, _)| value.clone())
    }
}

impl<T: Default> Clone for Held<T> {
    fn clone(&self) -> Self {
        PerRun(self.table.clone()).hold(self.run)
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        if let Some((_, holders)) = table.get_mut(&self.run) {
            *holders -= 1;
            if *holders == 0 {
                table.remove(&self.run);
            }
        }
    }
}
