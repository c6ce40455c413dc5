//! Generated records of 80 bytes, evenly spaced in event time and the same in every process.

use std::io::Write;

/// The time of the first record, which is a multiple of every interval that is measured.
pub const START_MS: i64 = 1_700_000_400_000;
/// The rate in event time, summed over all sources.
pub const RECORDS_PER_SECOND: usize = 10_000;
pub const RECORD_BYTES: usize = 80;
/// Ids start here, so that the first have as many digits as the last.
const FIRST_ID: usize = 10_000_000;

#[derive(Clone, Copy)]
pub struct Source {
    pub seed: u64,
    pub per_second: usize,
    pub seconds: usize,
    /// The number of keys in use at a time. Each record draws one.
    pub keys: usize,
    /// After this many seconds, new keys replace them all.
    pub key_life: Option<usize>,
}

pub struct Record {
    pub time_ms: i64,
    id: usize,
    pub key: usize,
    /// A number from 1 to 100, so that `$.num > 10` passes nine records in ten.
    pub num: u64,
}

impl Source {
    pub fn count(self) -> usize {
        self.per_second * self.seconds
    }

    pub fn records(self) -> impl Iterator<Item = Record> {
        let mut random = fastrand::Rng::with_seed(self.seed);
        (0..self.count()).map(move |index| {
            let generation = self.key_life.map_or(0, |life| index / (life * self.per_second));
            Record {
                time_ms: START_MS + (index * 1000 / self.per_second) as i64,
                id: FIRST_ID + index,
                key: generation * self.keys + random.usize(..self.keys),
                num: random.u64(1..=100),
            }
        })
    }

    pub fn json_lines(self) -> std::io::Result<Vec<u8>> {
        const END: &[u8] = b"\"}\n";
        let mut text = Vec::with_capacity(self.count() * (RECORD_BYTES + 1));
        for Record { time_ms, id, key, num } in self.records() {
            let line_end = text.len() + RECORD_BYTES + 1;
            write!(text, r#"{{"ts":{time_ms},"id":{id},"key":{key},"num":{num},"text":""#)?;
            text.resize(line_end - END.len(), b'a' + (id % 26) as u8);
            text.extend(END);
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::Value;

    use super::*;

    #[test]
    fn records_have_the_stated_size_rate_selectivity_and_keys() {
        let source = Source { seed: 1, per_second: 500, seconds: 30, keys: 50, key_life: Some(10) };
        let text = String::from_utf8(source.json_lines().unwrap()).unwrap();
        assert!(text.lines().all(|line| line.len() == RECORD_BYTES));
        let records: Vec<Value> =
            text.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        let field = |name| records.iter().map(move |record| record[name].as_i64().unwrap());
        assert_eq!(field("ts").filter(|&time| time < START_MS + 2000).count(), 1000);
        let passed = field("num").filter(|&num| num > 10).count() as f64 / records.len() as f64;
        assert!((passed - 0.9).abs() < 0.01, "{passed}");
        assert_eq!(field("key").collect::<HashSet<_>>().len(), records.len() / 100);
    }
}
