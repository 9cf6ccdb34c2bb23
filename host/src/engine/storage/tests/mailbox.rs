use rand::rngs::ChaCha20Rng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::journal::accept::MailboxState;
use crate::journal::entry::EventReceived;
use crate::model::rows::{Wait, WaitKind};

#[tokio::test(start_paused = true)]
async fn a_partial_read_of_a_mailbox_gives_the_answers_of_a_whole_one() {
    let rig = Rig::new();
    let now = Timestamp::from_millis(100);
    let mut answers = [0, 0];
    for run in 1..=150 {
        let mut random = ChaCha20Rng::seed_from_u64(run);
        let mut changes = Changes::default();
        let operations = random.random_range(1..40);
        for operation in 1..=operations {
            let deadline = random.random_bool(0.3).then(|| Timestamp::from_millis(random.random_range(0..200)));
            let event_type = Some("a".into());
            let wait = Wait {
                operation,
                kind: WaitKind::Event,
                task: None,
                throttle: None,
                name: "w".into(),
                event_type,
                child: None,
                prompt: None,
                deadline,
            };
            changes.waits.insert(operation, Some(wait));
        }
        let unnamed_share = [0.0, 0.1, 0.9][run as usize % 3];
        for at in 0..random.random_range(0..60) {
            let wait = (!random.random_bool(unnamed_share)).then(|| random.random_range(1..80));
            let entry =
                Entry::EventReceived(EventReceived { event_type: "a".into(), wait, ..EventReceived::default() });
            changes.push(&Stamped { at: Timestamp::from_millis(at), entry });
        }
        rig.stored_run(run).await;
        rig.write_as_outsider(run, changes).await;

        let row = rig.row(run).await.unwrap();
        let waits = rig.store.waits(run, Some("a"), 100).await.unwrap();
        let whole = MailboxState {
            waits,
            unread: rig.store.unread_events(run, "a", 0, 100).await.unwrap(),
            ..MailboxState::default()
        };
        let asked = whole.waits[random.random_range(0..operations) as usize].clone();
        let fresh = vec![None; random.random_range(0..2)];
        let part = rig.storage.mailbox_state(&row, "a", vec![asked.clone()], !fresh.is_empty()).await.unwrap();
        let [of_part, of_whole] =
            [part, whole].map(|state| state.unanswered(fresh.iter().copied(), now).contains(&asked.operation));
        assert_eq!(of_part, of_whole, "seed {run}");
        answers[usize::from(of_whole)] += 1;
    }
    assert!(answers.iter().all(|&count| count > 30), "{answers:?}");
}
