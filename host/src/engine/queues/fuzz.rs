//! Fuzzing of the tokens that workers send.

use super::token::{task_of, token_for};

pub const TASK_TOKENS: &[&str] = &["1f3a-12-1-000102030405060708090a0b0c0d0e0f"];

pub fn task_token(input: &[u8]) -> bool {
    let Ok(task) = task_of(&String::from_utf8_lossy(input)) else { return false };
    assert_eq!(task_of(&token_for(task, [0; 16])).ok(), Some(task));
    true
}
