use std::time::Duration;

use tokio::time::Instant;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_writer_counts_as_losing_from_its_first_conflict_until_it_lets_go() {
    let storage = Rig::new().storage;
    let mut lock = storage.write_lock(1).await;
    assert!(!storage.has_losing_writer(1));
    lock.lost_race();
    lock.lost_race();
    assert!(storage.has_losing_writer(1) && !storage.has_losing_writer(2));
    let next = storage.write_lock(1);
    drop(lock);
    let _next = next.await;
    assert!(!storage.has_losing_writer(1));
}

#[tokio::test(start_paused = true)]
async fn a_host_stands_back_until_the_other_has_written_or_its_time_is_up() {
    let storage = Rig::new().storage;
    for (has_written, waited_ms) in [(true, 1), (false, 500)] {
        let began = Instant::now();
        storage.give_way(1, Duration::from_millis(500));
        idle().await;
        assert!(storage.has_losing_writer(1));
        if has_written {
            storage.stop_giving_way(1);
        }
        storage.write_lock(1).await;
        assert_eq!((began.elapsed().as_millis(), storage.has_losing_writer(1)), (waited_ms, false));
    }
}
