//! Cuts a call into batches, and narrows a failed batch down to the records at fault.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::time::Duration;

use crate::failure::{Cause, Failure, Fault};
use crate::pool::Run;
use crate::wire::MAX_RECORD_BYTES;

const MAX_BATCH_RECORDS: usize = 1000;
/// A larger record travels alone.
const MAX_BATCH_BYTES: usize = 256 << 10;
/// How many parts a failed batch is cut into.
const PARTS: usize = 8;
/// How many time limits one call may lose to batches that end their child.
const MAX_LOST_LIMITS: u32 = 10;

pub fn answer_all(
    records: &[String],
    time_limit: Duration,
    run: impl FnMut(&[String]) -> io::Result<Run>,
) -> io::Result<Vec<Result<String, Failure>>> {
    let mut call = Call {
        records,
        run,
        answers: vec![None; records.len()],
        work: VecDeque::from([Work { range: 0..records.len(), batch_size: MAX_BATCH_RECORDS }]),
        retry_budget: time_limit.saturating_mul(MAX_LOST_LIMITS),
        abort_with: None,
    };
    while call.abort_with.is_none()
        && let Some(work) = call.work.pop_front()
    {
        call.advance(work)?;
    }
    let unresolved = call.abort_with.unwrap_or_else(|| Cause::Crashed.into());
    let answers = call.answers.into_iter();
    let answers = answers.map(|answer| answer.unwrap_or_else(|| Err(unresolved.clone())));
    Ok(answers.map(|answer| answer.map_err(Failure::from)).collect())
}

/// Records that have no answer yet, and how many of them to try at once.
struct Work {
    range: Range<usize>,
    batch_size: usize,
}

struct Call<'a, F> {
    records: &'a [String],
    run: F,
    answers: Vec<Option<Result<String, Fault>>>,
    work: VecDeque<Work>,
    retry_budget: Duration,
    /// Once set, nothing more is run, and this answers all the other records.
    abort_with: Option<Fault>,
}

impl<F: FnMut(&[String]) -> io::Result<Run>> Call<'_, F> {
    /// Runs the first batch of `work`, and queues what is left to do.
    fn advance(&mut self, work: Work) -> io::Result<()> {
        let Work { range, mut batch_size } = work;
        if range.is_empty() {
            return Ok(());
        }
        let batch = range.start..range.start + fitting(&self.records[range.clone()], batch_size);
        let part_size = batch.len().div_ceil(PARTS);
        let mut again = None;
        match self.attempt(batch.clone())? {
            Some(cause) if batch.len() > 1 && cause.ends_child() => {
                match self.find_culprit(batch.clone())? {
                    // These go last, so that a burst of bad records leaves time for the others.
                    Some(culprit) => {
                        self.work.push_back(Work { range: culprit + 1..batch.end, batch_size: 1 });
                    }
                    // The batch was too heavy as a whole, and so would the next one be.
                    None => batch_size = part_size,
                }
            }
            Some(_) if batch.len() > 1 => {
                again = Some(Work { range: batch.clone(), batch_size: part_size });
            }
            _ => {}
        }
        self.work.push_front(Work { range: batch.end..range.end, batch_size });
        if let Some(work) = again {
            self.work.push_front(work);
        }
        Ok(())
    }

    /// Answers records one by one, up to the first that ends its child. Cutting the batch into
    /// parts would lose a time limit at each level.
    fn find_culprit(&mut self, batch: Range<usize>) -> io::Result<Option<usize>> {
        for index in batch {
            if self.abort_with.is_some()
                || self.attempt(index..index + 1)?.is_some_and(Cause::ends_child)
            {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Runs a batch, and says why if it failed as a whole. A single record is answered either way.
    fn attempt(&mut self, batch: Range<usize>) -> io::Result<Option<Cause>> {
        let Run { answers, took } = match &self.records[batch.clone()] {
            [record] if record.len() > MAX_RECORD_BYTES => {
                Run { answers: Err(Cause::RecordTooLarge.into()), took: Duration::ZERO }
            }
            records => (self.run)(records)?,
        };
        let fault = match answers {
            Ok(answers) => {
                self.answers.splice(batch, answers.into_iter().map(Some));
                return Ok(None);
            }
            Err(fault) => fault,
        };
        let cause = fault.cause;
        if cause == Cause::BadSource {
            self.abort_with = Some(fault.clone());
        } else if cause.ends_child() {
            self.retry_budget = self.retry_budget.saturating_sub(took);
            if self.retry_budget.is_zero() {
                let detail = "this record was not tried alone, because others used up the time";
                self.abort_with = Some(Fault::new(cause, detail));
            }
        }
        if batch.len() == 1 {
            self.answers[batch.start] = Some(Err(fault));
        }
        Ok(Some(cause))
    }
}

/// How many of the first records make a batch: at least one.
fn fitting(records: &[String], batch_size: usize) -> usize {
    let mut bytes = 0;
    let fits = |record: &&String| {
        bytes += record.len();
        bytes <= MAX_BATCH_BYTES
    };
    records.iter().take(batch_size).take_while(fits).count().max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_secs(1);

    /// The indexes that failed and the number of kills, when `hangs` says which batches time out.
    fn failed_and_kills(count: usize, hangs: impl Fn(&[usize]) -> bool) -> (Vec<usize>, usize) {
        let records: Vec<String> = (0..count).map(|index| index.to_string()).collect();
        let mut kills = 0;
        let answers = answer_all(&records, LIMIT, |batch| {
            let indexes: Vec<usize> = batch.iter().map(|text| text.parse().unwrap()).collect();
            if hangs(&indexes) {
                kills += 1;
                return Ok(Run { answers: Err(Cause::OutOfTime.into()), took: LIMIT });
            }
            Ok(Run { answers: Ok(batch.iter().cloned().map(Ok).collect()), took: LIMIT / 2 })
        })
        .unwrap();
        for (answer, record) in answers.iter().zip(&records) {
            match answer {
                Ok(result) => assert_eq!(result, record),
                Err(failure) => assert_eq!(failure.cause, Cause::OutOfTime.text()),
            }
        }
        ((0..count).filter(|&index| answers[index].is_err()).collect(), kills)
    }

    #[test]
    fn bad_records_cost_one_kill_each_and_one_for_their_batch() {
        let bad = [0, 500, 999, 3210];
        let hangs = |batch: &[usize]| batch.iter().any(|index| bad.contains(index));
        assert_eq!(failed_and_kills(5000, hangs), (bad.to_vec(), 6));
    }

    #[test]
    fn a_call_loses_ten_limits_at_most() {
        assert_eq!(failed_and_kills(50_000, |_| true), ((0..50_000).collect(), 10));
    }

    #[test]
    fn a_burst_of_bad_records_spares_the_other_batches() {
        let hangs = |batch: &[usize]| batch.iter().any(|index| (100..200).contains(index));
        assert_eq!(failed_and_kills(5000, hangs), ((100..1000).collect(), 10));
    }

    #[test]
    fn a_slow_function_gets_smaller_batches_and_loses_no_record() {
        assert_eq!(failed_and_kills(50_000, |batch| batch.len() > 20), (Vec::new(), 2));
    }
}
