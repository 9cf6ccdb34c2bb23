//! Texts of any length over `NOTIFY`, whose payloads are short. One transaction's payloads arrive together and in order.

use crate::model::rows::HostNumber;

/// The server's limit is 8,000.
const PIECE_BYTES: usize = 7900;

/// Each is `HOST LEFT PIECE`. The count also keeps the server from folding equal ones into one.
pub fn split(host: HostNumber, mut text: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    while pieces.is_empty() || !text.is_empty() {
        let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        pieces.push(piece);
        text = rest;
    }
    (0..pieces.len()).rev().zip(pieces).map(|(left, piece)| format!("{host} {left} {piece}")).collect()
}

/// Gives each text that another host has told, at its last payload.
pub fn joiner(own: HostNumber) -> impl FnMut(&str) -> Option<String> {
    let (own, mut text) = (own.to_string(), String::new());
    move |payload| {
        let mut parts = payload.splitn(3, ' ');
        let left = parts.next().filter(|&host| host != own).and(parts.next())?;
        text.push_str(parts.next()?);
        (left == "0").then(|| std::mem::take(&mut text))
    }
}

#[cfg(test)]
#[test]
fn a_text_of_any_length_reaches_others_whole_and_not_its_teller() {
    for text in [String::new(), "a b".into(), "x".repeat(PIECE_BYTES), "€".repeat(9000)] {
        let payloads = split(1, &text);
        assert!(payloads.iter().all(|payload| payload.len() < 8000));
        let heard = |host| Vec::from_iter(payloads.iter().map(String::as_str).filter_map(joiner(host)));
        assert_eq!((heard(1), heard(2)), (vec![], vec![text]));
    }
}
