//! Pages of a list, and the cursors that lead from one page to the next.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::model::error::{Code, Error};

/// Which page of a list to return.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct Paging {
    /// The most items to return. A page of large items has fewer.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<u32>,
    /// The `next` of the previous page.
    pub cursor: Option<String>,
}

impl Paging {
    pub(crate) fn limit(&self) -> Result<usize, Error> {
        match self.limit.unwrap_or(100) {
            limit @ 1..=1000 => Ok(limit as usize),
            limit => Err(Error::new(Code::InvalidRequest, format!("`limit` is {limit}; give it 1 to 1000"))),
        }
    }

    pub(crate) fn position(&self) -> Result<Option<u64>, Error> {
        self.cursor.as_deref().map(number_in_cursor).transpose()
    }

    /// Reads a cursor of three numbers. One from release 1 has only the first two.
    pub(crate) fn numbers(&self) -> Result<[u64; 3], Error> {
        let cursor = self.cursor.as_deref().unwrap_or("0.0");
        let (pair, third) = cursor.rsplit_once('.').filter(|(pair, _)| pair.contains('.')).unwrap_or((cursor, "0"));
        let (first, second) = pair_in_cursor(Some(pair))?;
        Ok([first, second, number_in_cursor(third)?])
    }

    /// Reads the cursor of a list that is ordered by two numbers.
    pub(crate) fn pair(&self) -> Result<(u64, u64), Error> {
        pair_in_cursor(self.cursor.as_deref())
    }
}

pub fn pair_in_cursor(cursor: Option<&str>) -> Result<(u64, u64), Error> {
    let (first, second) = cursor.unwrap_or("0.0").split_once('.').unwrap_or_default();
    Ok((number_in_cursor(first)?, number_in_cursor(second)?))
}

fn number_in_cursor(text: &str) -> Result<u64, Error> {
    let number = text.parse::<i64>().ok().and_then(|number| number.try_into().ok());
    number.ok_or_else(|| {
        Error::new(Code::InvalidRequest, "`cursor` is not one of this list's; use the last page's `next`")
    })
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct List<T> {
    pub items: Vec<T>,
    /// The cursor of the following page, if there is one.
    #[schema(required)]
    pub next: Option<String>,
}

impl<T> List<T> {
    /// Makes a page of a list that is ordered by name. Read `limit + 1` items, since the extra one shows that more
    /// follow.
    pub(crate) fn by_name(mut items: Vec<T>, limit: usize, name: fn(&T) -> &String) -> Self {
        let next = (items.len() > limit).then(|| name(&items[limit - 1]).clone());
        items.truncate(limit);
        Self { items, next }
    }
}
