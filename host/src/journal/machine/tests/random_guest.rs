//! A guest that acts at random, replayed from every prefix of its journal.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::model::work::Stream;

/// Acts on its seed and on the results so far, so any difference on replay shows in all that follows.
struct Guest {
    random: SmallRng,
    open: Vec<Operation>,
    results: Vec<Delivery>,
}

impl Guest {
    fn new(seed: u64) -> Self {
        Self { random: SmallRng::seed_from_u64(seed), open: Vec::new(), results: Vec::new() }
    }

    fn act(&mut self, rig: &mut Rig) {
        let random = &mut self.random;
        rig.machine.log(Stream::Stdout, format!("after {} results", self.results.len()));
        if !self.open.is_empty() && random.random_ratio(1, 4) {
            rig.machine.abandon(self.open.swap_remove(random.random_range(..self.open.len())));
        }
        for _ in 0..random.random_range(usize::from(self.open.is_empty())..3) {
            let event_type = random.random_range(0..2).to_string();
            let request = match random.random_range(0..6) {
                0 | 1 => Request::Wait { event_type, timeout_ms: Some(random.random_range(0..40)), options: None },
                2 => Request::Take { event_type, limit: Some(2), options: None },
                3 => Request::Sleep { duration_ms: random.random_range(0..40) },
                _ => Request::Step { options: Some(r#"{"attempts":2,"delay_ms":5}"#.into()) },
            };
            self.open.push(rig.machine.begin(random.random::<u16>().to_string(), request).unwrap());
        }
    }

    /// Runs until there are 25 results, with times, events and outcomes that `seed` decides. Returns the journal's
    /// length at each result.
    fn run(&mut self, rig: &mut Rig, seed: u64) -> Vec<usize> {
        let mut world = SmallRng::seed_from_u64(seed);
        let mut lengths = Vec::new();
        let mut pass_time = |rig: &mut Rig| {
            rig.at(rig.machine.now.millis() + world.random_range(0..6));
            if world.random_ratio(1, 4) {
                rig.send(&world.random_range(0..2).to_string());
            }
            world.random::<u32>()
        };
        self.act(rig);
        while self.results.len() < 25 {
            match rig.next() {
                Next::Work(Work::Finished(result)) => {
                    self.open.retain(|&open| open != result.operation);
                    self.random =
                        SmallRng::seed_from_u64(self.random.random::<u64>() ^ result.operation ^ result.at.millis());
                    self.results.push(result);
                    lengths.push(rig.journal.len());
                    self.act(rig);
                }
                Next::Work(Work::Execute(mut attempts)) => {
                    while !attempts.is_empty() {
                        let draw = pass_time(rig);
                        let outcome =
                            if draw % 3 == 0 { Err(Failure::retryable("down", "")) } else { Ok(draw.to_string()) };
                        rig.machine
                            .complete(attempts.swap_remove(draw as usize / 3 % attempts.len()).operation, outcome);
                    }
                }
                Next::Idle(_) => {
                    pass_time(rig);
                }
                other @ (Next::Work(Work::Bodies { .. })
                | Next::Refuse(_)
                | Next::NeedPage
                | Next::AskAgain
                | Next::NeedResult(_)
                | Next::NeedMail(_)
                | Next::Propose(_)
                | Next::Perform(_)
                | Next::Pause(_)
                | Next::Block(_)) => panic!("{other:?}"),
            }
        }
        lengths
    }
}

#[test]
fn replay_from_every_prefix_equals_the_live_run() {
    for seed in 0..60 {
        let mut live = Guest::new(seed);
        let mut rig = Rig::new(&[]);
        let lengths = live.run(&mut rig, seed);
        for prefix in 0..=rig.journal.len() {
            let mut again = Guest::new(seed);
            let mut resumed = Rig::new(&rig.journal[..prefix]);
            again.run(&mut resumed, !seed);
            let known = lengths.partition_point(|&length| length <= prefix);
            assert_eq!(again.results[..known], live.results[..known], "seed {seed}, prefix {prefix}");

            let lines = resumed.journal.iter().filter_map(|stored| {
                let Entry::Log(line) = &stored.stamped.entry else { return None };
                (line.stream == Stream::Stdout).then(|| line.message.clone())
            });
            let wanted: Vec<_> = (0..25).map(|results| format!("after {results} results")).collect();
            assert_eq!(lines.take(25).collect::<Vec<_>>(), wanted, "seed {seed}, prefix {prefix}");
        }
    }
}
