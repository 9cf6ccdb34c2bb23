//! Counts numbers by their first two digits, so that percentiles need no memory for each number.

/// Each number below this has a bucket to itself.
const EXACT: u64 = 100;
/// Each further digit adds a bucket for each of 10 to 99.
const BUCKETS_PER_DIGIT: u64 = 90;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    counts: Vec<u64>,
}

impl Histogram {
    pub fn add(&mut self, number: u64) {
        let bucket = bucket_of(number) as usize;
        if self.counts.len() <= bucket {
            self.counts.resize(bucket + 1, 0);
        }
        self.counts[bucket] += 1;
    }

    /// Returns the least number that `percent` of all do not exceed, rounded down to two significant digits.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let rank = (self.counts.iter().sum::<u64>() * percent).div_ceil(100);
        let mut seen = 0;
        let bucket = self.counts.iter().position(|count| {
            seen += count;
            seen >= rank
        });
        bucket.map(|bucket| least_in(bucket as u64))
    }
}

fn bucket_of(mut number: u64) -> u64 {
    let mut dropped_digits = 0;
    while number >= EXACT {
        number /= 10;
        dropped_digits += 1;
    }
    dropped_digits * BUCKETS_PER_DIGIT + number
}

fn least_in(bucket: u64) -> u64 {
    let dropped_digits = bucket.saturating_sub(EXACT - BUCKETS_PER_DIGIT) / BUCKETS_PER_DIGIT;
    (bucket - dropped_digits * BUCKETS_PER_DIGIT) * 10_u64.pow(dropped_digits as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percentile(numbers: impl IntoIterator<Item = u64>, percent: u64) -> Option<u64> {
        let mut histogram = Histogram::default();
        for number in numbers {
            histogram.add(number);
        }
        histogram.percentile(percent)
    }

    #[test]
    fn a_number_keeps_its_first_two_digits() {
        let large = (u64::MAX, 18 * 10_u64.pow(18));
        for (number, kept) in [(0, 0), (9, 9), (99, 99), (100, 100), (109, 100), (999, 990), (1000, 1000), large] {
            assert_eq!(percentile([number], 50), Some(kept));
        }
    }

    #[test]
    fn a_percentile_is_the_number_of_that_rank() {
        assert_eq!(percentile([], 50), None);
        assert_eq!([50, 95].map(|percent| percentile(1..=20, percent)), [Some(10), Some(19)]);
        assert_eq!([50, 95].map(|percent| percentile(1..=21, percent)), [Some(11), Some(20)]);
    }
}
