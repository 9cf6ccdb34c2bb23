//! Writes a statement's form as SQL that uses the index which the form names.
//!
//! SQLite is told the index with `INDEXED BY`. In both dialects a filter's columns get an operator that changes
//! nothing, so that the planner cannot use another index for them. The tests check the plan of every statement.

use std::collections::BTreeMap;

use super::{Dialect, postgres_indexes};
use crate::store::statement::{
    Binary, Bound, Conflict, Expr, Form, Insert, Lock, Range, Scope, Select, Shape, Total, Type, Unary, col,
};

pub fn statement(dialect: Dialect, form: &Form) -> String {
    let mut renderer = Renderer { dialect, parameters: BTreeMap::new(), is_in_filter: false };
    // The first pass learns the type of each parameter, which PostgreSQL is told at every use.
    if dialect == Dialect::Postgres {
        renderer.form(form);
    }
    renderer.form(form)
}

struct Renderer {
    dialect: Dialect,
    parameters: BTreeMap<usize, Option<Type>>,
    is_in_filter: bool,
}

fn list(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

fn tuple(parts: Vec<String>) -> String {
    if parts.len() == 1 { list(parts) } else { format!("({})", list(parts)) }
}

fn postgres_type(kind: Type) -> &'static str {
    match kind {
        Type::Int => "bigint",
        Type::Real => "float8",
        Type::Text => "text",
        Type::Bytes => "bytea",
    }
}

impl Renderer {
    fn pick<T>(&self, sqlite: T, postgres: T) -> T {
        if self.dialect == Dialect::Sqlite { sqlite } else { postgres }
    }

    fn form(&mut self, form: &Form) -> String {
        let top = Scope::default();
        match form {
            Form::Select(select) => self.select(select, &[], true),
            Form::Value(value) => {
                let value = self.expr(&top, value, None);
                format!("SELECT value FROM (SELECT {value} AS value LIMIT 1) computed WHERE value IS NOT NULL")
            }
            Form::Insert(insert) => self.insert(insert),
            Form::Update(range, assignments) => {
                let assignments = self.assignments(&top.within(range), assignments);
                format!("UPDATE {} SET {assignments} WHERE {}", self.tables(&top, range), self.conditions(&top, range))
            }
            Form::Delete(range) => {
                format!("DELETE FROM {} WHERE {}", self.tables(&top, range), self.conditions(&top, range))
            }
        }
    }

    /// `types` has the types that the outputs must have, if those are known.
    fn select(&mut self, select: &Select, types: &[Type], is_ordered: bool) -> String {
        let (top, range) = (Scope::default(), &select.range);
        let scope = top.within(range);
        let values = select.values().into_iter().enumerate();
        let values = Vec::from_iter(values.map(|(at, value)| self.expr(&scope, &value, types.get(at).copied())));
        let named = list(values.iter().enumerate().map(|(at, value)| format!("{value} AS c{at}")));
        let ordered = format!("SELECT {named} {}", self.rows(&top, range, is_ordered));
        match &select.shape {
            Shape::Weighed(at) if self.dialect == Dialect::Postgres => format!(
                "SELECT * FROM (
                     SELECT *, sum(length(c{at})) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS held
                     FROM ({ordered}) found
                 ) weighed WHERE held IS NULL OR held < ${}",
                self.parameters.len() + 1
            ),
            Shape::Rows | Shape::Snapshot | Shape::Weighed(_) => ordered,
            Shape::FirstOfEach(_) => panic!("such a query needs a tuned text"),
            Shape::Greatest(count) => {
                let (all, count) = (self.pick("-1", "ALL"), self.expr(&top, count, Some(Type::Int)));
                format!("SELECT c0 FROM ({ordered} LIMIT {all}) unordered ORDER BY c0 DESC LIMIT {count}")
            }
            Shape::Grouped(totals) => {
                let groups = || (0..select.outputs.len()).map(|at| format!("c{at}"));
                let totals = totals.iter().zip(select.outputs.len()..).map(|(total, at)| match total {
                    Total::Count => "count(*)".into(),
                    Total::Least(_) => format!("min(c{at})"),
                    Total::Sum(_) => format!("CAST(sum(c{at}) AS bigint)"),
                });
                // A total has no use for an order, but that is what holds PostgreSQL to the index. The offset keeps it
                // from choosing another, whose order suits the groups.
                let unordered = format!("SELECT {named} {}", self.rows(&top, range, false));
                let (outputs, rows) = (list(groups().chain(totals)), self.pick(unordered, ordered + " OFFSET 0"));
                format!("SELECT {outputs} FROM ({rows}) found WHERE true GROUP BY {}", list(groups()))
            }
        }
    }

    fn insert(&mut self, Insert { table, values, source, is_distinct, conflict }: &Insert) -> String {
        let (top, scope) = (Scope::default(), Scope::default().within(&table.all()));
        let types = Vec::from_iter(values.iter().map(|(name, _)| scope.column(name).kind));
        let outputs = Vec::from_iter(values.iter().map(|(_, value)| value.clone()));
        let shape = if *is_distinct { Shape::Grouped(Vec::new()) } else { Shape::Rows };
        let rows = match source {
            Some(range) => self.select(&Select { range: range.clone(), outputs, shape }, &types, false),
            None => {
                let outputs = outputs.iter().zip(types).map(|(value, kind)| self.expr(&top, value, Some(kind)));
                format!("VALUES ({})", list(outputs))
            }
        };
        let conflict = match conflict {
            Conflict::Fail => String::new(),
            Conflict::Keep => " ON CONFLICT DO NOTHING".into(),
            Conflict::Update(assignments, condition) => {
                let key = list(table.key().into_iter().map(|at| table.columns[at].0.into()));
                let condition = condition.as_ref().map_or("true".into(), |only| self.expr(&scope, only, None));
                let assignments = self.assignments(&scope, assignments);
                format!(" ON CONFLICT ({key}) DO UPDATE SET {assignments} WHERE {condition}")
            }
        };
        let names = list(values.iter().map(|&(name, _)| name.into()));
        format!("INSERT INTO {} AS {} ({names}) {rows}{conflict}", table.name, scope.row())
    }

    fn assignments(&mut self, scope: &Scope, assignments: &[(&str, Expr)]) -> String {
        let assign = |(name, value): &(&str, Expr)| {
            format!("{name} = {}", self.expr(scope, value, Some(scope.column(name).kind)))
        };
        list(assignments.iter().map(assign))
    }

    /// Returns a query from its `FROM` on.
    fn rows(&mut self, around: &Scope, range: &Range, is_ordered: bool) -> String {
        let mut sql = format!("FROM {} WHERE {}", self.tables(around, range), self.conditions(around, range));
        // PostgreSQL does not know that `IS NULL` leaves one value, so such a column stays in the order.
        let fixed = range.prefix.iter().take_while(|value| !matches!(value, Expr::Null)).count();
        let columns = self.index_columns(around, range).into_iter().zip(&range.index().columns).skip(fixed);
        let order = list(columns.map(|((column, _), &(_, is_falling))| {
            if is_falling ^ range.is_backwards ^ column.starts_with('-') { column + " DESC" } else { column }
        }));
        if is_ordered && !order.is_empty() {
            sql += &format!(" ORDER BY {order}");
        }
        for (word, count) in [("LIMIT", &range.limit), ("OFFSET", &range.skip)] {
            if let Some(count) = count {
                sql += &format!(" {word} {}", self.expr(around, count, Some(Type::Int)));
            }
        }
        sql + match range.lock {
            Some(Lock::Shared) => self.pick("", " FOR SHARE"),
            Some(Lock::Exclusive) => self.pick("", " FOR UPDATE"),
            None => "",
        }
    }

    /// `CROSS JOIN` fixes which table SQLite walks. A lateral subquery with `OFFSET 0` does the same for PostgreSQL.
    fn tables(&mut self, around: &Scope, range: &Range) -> String {
        let (scope, index) = (around.within(range), range.index().name);
        let mut sql = format!("{} AS {}", range.table.name, scope.row());
        // SQLite has its own name for the index of a `UNIQUE` column.
        if self.dialect == Dialect::Sqlite && !["", "tokens_by_digest"].contains(&index) {
            sql += &format!(" INDEXED BY {index}");
        }
        let Some(join) = &range.join else { return sql };
        let (table, row) = (join.table, scope.joined());
        let key = table.key().into_iter().zip(&join.prefix).map(|(at, value)| {
            let (name, kind) = table.columns[at];
            format!("{row}.{name} = {}", self.expr(&scope, value, Some(kind)))
        });
        let (key, table) = (Vec::from_iter(key).join(" AND "), table.name);
        self.pick(
            format!("{sql} CROSS JOIN {table} AS {row} ON {key}"),
            format!("{sql} JOIN LATERAL (SELECT * FROM {table} AS {row} WHERE {key} OFFSET 0) {row} ON true"),
        )
    }

    fn index_columns(&mut self, around: &Scope, range: &Range) -> Vec<(String, Option<Type>)> {
        let (scope, index) = (around.within(range), range.index());
        let spell = |(column, _): &(Expr, bool)| {
            let spelling = match column {
                Expr::Column(name) => self.pick(None, postgres_indexes::column(index.name, name)),
                _ => None,
            };
            (spelling.map_or_else(|| self.with_filter(false, &scope, column), String::from), scope.type_of(column))
        };
        index.columns.iter().map(spell).collect()
    }

    fn conditions(&mut self, around: &Scope, range: &Range) -> String {
        let (scope, index, columns) = (around.within(range), range.index(), self.index_columns(around, range));
        let mut conditions = Vec::new();
        for ((column, kind), value) in columns.iter().zip(&range.prefix) {
            conditions.push(match value {
                Expr::Null => format!("{column} IS NULL"),
                value => format!("{column} = {}", self.expr(around, value, *kind)),
            });
        }
        let columns = &columns[range.prefix.len()..];
        conditions.extend(range.list.map(|parameter| self.is_in(&columns[0].0, columns[0].1, parameter)));
        for (bound, is_low) in [(&range.low, true), (&range.high, false)] {
            let Some(Bound { values, is_included }) = bound else { continue };
            let is_negated = columns[0].0.starts_with('-');
            let pairs = columns.iter().zip(values);
            let (names, values) =
                pairs.map(|((name, kind), value)| (name.clone(), self.expr(around, value, *kind))).unzip();
            let (sign, equals) = (if is_low ^ is_negated { ">" } else { "<" }, if *is_included { "=" } else { "" });
            let minus = if is_negated { "-" } else { "" };
            conditions.push(format!("{} {sign}{equals} {minus}{}", tuple(names), tuple(values)));
        }
        conditions.extend(match self.pick(None, postgres_indexes::condition(index.name)) {
            Some(spelling) => Some(spelling.into()),
            None => index.condition.as_ref().map(|condition| self.with_filter(false, &scope, condition)),
        });
        conditions.extend(range.filter.as_ref().map(|filter| self.with_filter(true, &scope, filter)));
        conditions.join(" AND ")
    }

    fn with_filter(&mut self, is_in_filter: bool, scope: &Scope, expr: &Expr) -> String {
        let before = std::mem::replace(&mut self.is_in_filter, is_in_filter);
        let sql = self.expr(scope, expr, None);
        self.is_in_filter = before;
        sql
    }

    /// SQLite gets a list as JSON.
    fn is_in(&mut self, value: &str, kind: Option<Type>, parameter: usize) -> String {
        self.parameters.insert(parameter, None);
        let kind = postgres_type(kind.expect("a list is compared with a column"));
        self.pick(
            format!("{value} IN (SELECT value FROM json_each(${parameter}))"),
            format!("{value} = ANY (${parameter}::{kind}[])"),
        )
    }

    fn expr(&mut self, scope: &Scope, expr: &Expr, wanted: Option<Type>) -> String {
        match expr {
            Expr::Null => "NULL".into(),
            Expr::Int(int) => int.to_string(),
            Expr::Text(text) => format!("'{}'", text.replace('\'', "''")),
            Expr::Parameter(number) => {
                let known = self.parameters.entry(*number).or_default();
                *known = known.or(wanted);
                let cast = known.map(|kind| format!("::{}", postgres_type(kind)));
                format!("${number}{}", self.pick(None, cast).unwrap_or_default())
            }
            Expr::Column(name) => {
                let column = scope.column(name);
                let plain = format!("{}.{name}", column.row);
                match (self.is_in_filter, self.dialect, column.kind) {
                    (true, Dialect::Sqlite, _) => format!("(+{plain})"),
                    (true, Dialect::Postgres, Type::Int) => format!("({plain} - 0)"),
                    (true, Dialect::Postgres, Type::Text) => format!("({plain} || '')"),
                    _ => plain,
                }
            }
            Expr::Unary(operator, value) => {
                // SQLite reads the length or the presence of a column's bytes without loading them, if it is plain.
                let is_bytes = scope.type_of(value) == Some(Type::Bytes);
                let value = self.with_filter(self.is_in_filter && !is_bytes, scope, value);
                match operator {
                    Unary::IsNull => format!("({value} IS NULL)"),
                    Unary::IsGiven => format!("({value} IS NOT NULL)"),
                    Unary::Length => format!("length({value})"),
                    Unary::KeyTime => format!("({value} >> 20)"),
                }
            }
            Expr::Binary(operator, sides) => {
                let kind = scope.type_of_any(&sides[..]).or(wanted.filter(|_| !operator.is_condition()));
                let [left, right] = sides.each_ref().map(|side| self.expr(scope, side, kind));
                self.binary(*operator, &left, &right)
            }
            Expr::When(parts) => {
                let kind = scope.type_of(expr).or(wanted);
                let [then, otherwise] = [1, 2].map(|at| self.expr(scope, &parts[at], kind));
                format!("CASE WHEN {} THEN {then} ELSE {otherwise} END", self.expr(scope, &parts[0], None))
            }
            Expr::IsIn(value, parameter) => {
                let sql = self.expr(scope, value, None);
                self.is_in(&sql, scope.type_of(value), *parameter)
            }
            Expr::First(range, value) => {
                let output = self.with_filter(false, &scope.within(range), value);
                // Any row gives the same constant.
                format!("(SELECT {output} {})", self.rows(scope, range, !matches!(**value, Expr::Int(_))))
            }
            Expr::Count(range) => format!("(SELECT count(*) {})", self.rows(scope, range, false)),
            Expr::Object { range, name, value, is_json } => {
                let [name, value] = [name, value].map(|column| self.expr(&scope.within(range), &col(column), None));
                let value = if *is_json { format!("json({value})") } else { value };
                let function = self.pick("json_group_object", "json_object_agg");
                format!("(SELECT {function}({name}, {value}) {})", self.rows(scope, range, false))
            }
        }
    }

    fn binary(&self, operator: Binary, left: &str, right: &str) -> String {
        let sign = match operator {
            Binary::Is => "=",
            Binary::IsNot => "!=",
            Binary::Less => "<",
            Binary::AtMost => "<=",
            Binary::Greater => ">",
            Binary::AtLeast => ">=",
            Binary::And => "AND",
            Binary::Or => "OR",
            Binary::Plus => "+",
            Binary::Minus => "-",
            Binary::FollowedBy => "||",
            Binary::Max => return format!("{}({left}, {right})", self.pick("max", "greatest")),
            Binary::Otherwise => return format!("coalesce({left}, {right})"),
            Binary::Contains => {
                return self
                    .pick(format!("(instr({left}, {right}) > 0)"), format!("(position({right} IN {left}) > 0)"));
            }
        };
        format!("({left} {sign} {right})")
    }
}
