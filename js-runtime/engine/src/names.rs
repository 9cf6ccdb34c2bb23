//! The names of properties that each step reads or writes. Looking them up by their text took a tenth of a short run.

use std::cell::OnceCell;

use rquickjs::{Atom, Ctx, IntoAtom, Persistent, Result};

macro_rules! names {
    ($($key:ident = $text:literal),* $(,)?) => {
        #[derive(Clone, Copy)]
        pub enum Name { $($key),* }
        const TEXTS: &[&str] = &[$($text),*];
    };
}

names! {
    AcceptedAt = "acceptedAt",
    Bodies = "bodies",
    Code = "code",
    Empty = "",
    EventType = "eventType",
    Events = "events",
    Execute = "execute",
    Extra = "extra",
    Failed = "failed",
    Finished = "finished",
    Id = "id",
    IdempotencyKey = "idempotencyKey",
    Message = "message",
    Number = "number",
    Operation = "operation",
    Payload = "payload",
    Reason = "reason",
    Retryable = "retryable",
    Start = "start",
    Stop = "stop",
    Tag = "tag",
    Val = "val",
    Value = "value",
    Wave = "wave",
}

thread_local! {
    static ATOMS: OnceCell<Vec<Persistent<Atom<'static>>>> = const { OnceCell::new() };
}

pub fn intern(ctx: &Ctx<'_>) -> Result<()> {
    let intern = |text: &&str| Ok(Persistent::save(ctx, Atom::from_str(ctx.clone(), text)?));
    let atoms = TEXTS.iter().map(intern).collect::<Result<_>>()?;
    ATOMS.with(|cell| _ = cell.set(atoms));
    Ok(())
}

impl<'js> IntoAtom<'js> for Name {
    fn into_atom(self, ctx: &Ctx<'js>) -> Result<Atom<'js>> {
        ATOMS.with(|atoms| atoms.get().expect("the engine has started")[self as usize].clone().restore(ctx))
    }
}

impl<'js> rquickjs::IntoJs<'js> for Name {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<rquickjs::Value<'js>> {
        self.into_atom(ctx)?.to_value()
    }
}
