//! Runs a query a part at a time, and gives its rows their shape.

use std::collections::HashMap;

use super::client::Client;
use super::script::{Access, COMPILED, HUGE_BYTES};
use super::wire::{Message, Reply};
use crate::store::Result;
use crate::store::statement::value::Value;
use crate::store::statement::{Expr, Form, Name, Select, Shape, Statement, Total, Type};

type Values = Vec<Value<'static>>;

/// Decodes a list of a query's rows.
pub fn rows(name: Name, reply: Reply) -> Result<Vec<Values>> {
    let types = &COMPILED.statements[&name].types;
    reply.items()?.map(|row| row.items()?.zip(types).map(|(value, &kind)| value.value(kind)).collect()).collect()
}

fn int(value: &Value) -> i64 {
    if let Value::Int(int) = value { *int } else { 0 }
}

impl Client {
    pub async fn select(&self, query: &Statement<'_>, budget: Option<usize>) -> Result<Vec<Values>> {
        let shape = match &COMPILED.statements[&query.name].form {
            Form::Select(Select { shape, .. }) => shape,
            _ => &Shape::Rows,
        };
        let (mut kept, mut groups) = (Vec::new(), HashMap::new());
        let (mut found, mut held, mut cursor) = (0_usize, 0, Value::Null);
        // The first row is always included.
        let budget = budget.unwrap_or(usize::MAX).max(1);
        loop {
            let mut message = Message::with(4);
            message.statement(query);
            [found.into(), cursor, (budget - held).min(HUGE_BYTES).into()]
                .iter()
                .for_each(|value| message.value(value));
            let read = |reply: Reply| {
                let [part, cursor] = reply.parts()?;
                Ok((rows(query.name, part)?, cursor.value(Some(Type::Bytes))?))
            };
            let mut part;
            (part, cursor) = self.call(Access::Read, "select", message, read).await?;
            found += part.len();
            for value in part.iter_mut().flatten() {
                self.fetch(value).await?;
            }
            match shape {
                Shape::Rows | Shape::Snapshot | Shape::FirstOfEach(_) => kept.extend(part),
                &Shape::Weighed(at) => {
                    held += part.iter().map(|row| row[at].as_bytes().map_or(0, <[u8]>::len)).sum::<usize>();
                    kept.extend(part);
                }
                Shape::Grouped(totals) => part.into_iter().for_each(|row| add_to_group(&mut groups, row, totals)),
                Shape::Greatest(count) => {
                    let &Expr::Parameter(number) = count else { unreachable!("the count is a parameter") };
                    kept.extend(part);
                    // The sort is stable, and so quick on the rows that are in order already.
                    kept.sort_by_key(|row| std::cmp::Reverse(int(&row[0])));
                    kept.truncate(int(&query.values[number - 1]) as usize);
                }
            }
            if cursor == Value::Null || held >= budget {
                kept.extend(groups.into_values());
                return Ok(kept);
            }
        }
    }
}

fn add_to_group(groups: &mut HashMap<Vec<u8>, Values>, row: Values, totals: &[Total]) {
    let first = row.len() - totals.len();
    let add = |group: &mut Values| {
        for ((total, so_far), share) in totals.iter().zip(&mut group[first..]).zip(&row[first..]) {
            *so_far = Value::Int(match total {
                Total::Count | Total::Sum(_) => int(so_far) + int(share),
                Total::Least(_) => int(so_far).min(int(share)),
            });
        }
    };
    groups.entry(Message::of(&row[..first]).0).and_modify(add).or_insert(row);
}
