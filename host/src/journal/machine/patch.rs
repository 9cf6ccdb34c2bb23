//! `patched`, by which changed code tells the runs that took the old path from those that can take the new one.

use super::Machine;
use crate::journal::entry::{Entry, PatchMarked};
use crate::journal::rules::Rules;
use crate::model::failure::{Failure, code};
use crate::model::limits::{RUN_PATCHES, check_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patched {
    /// What the guest's `patched` returns: true if the run takes the new path.
    Answer(bool),
    /// Call [`Machine::supply_page`], and ask again.
    NeedPage,
}

impl Machine {
    /// Answers the guest's `patched`. A run always gets the same answer for the same name.
    pub fn patched(&mut self, name: &str) -> Result<Patched, Failure> {
        self.answer_patch(name).map_err(|refusal| self.refuse_call(refusal, Rules::V2))
    }

    fn answer_patch(&mut self, name: &str) -> Result<Patched, Failure> {
        self.check_outside_bodies()?;
        check_name("the patch's name", name)?;
        self.replay_up_to_an_operation();
        if self.needs_page() {
            return Ok(Patched::NeedPage);
        }
        if let Some(&answer) = self.patches.get(name) {
            return Ok(Patched::Answer(answer));
        }
        if self.patches.len() >= RUN_PATCHES {
            let message = format!("a run may ask about {RUN_PATCHES} patches; give each change one fixed name");
            return Err(Failure::permanent(code::RESOURCE_LIMIT, message));
        }
        // If the journal goes on without a marker, older code has passed this point.
        let is_new = self.is_replay_over();
        if is_new {
            self.write(Entry::PatchMarked(PatchMarked { name: name.into() }));
        }
        self.patches.insert(name.into(), is_new);
        Ok(Patched::Answer(is_new))
    }
}
