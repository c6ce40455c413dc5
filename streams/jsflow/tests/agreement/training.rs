//! A training set is the same whether its features are computed for the rows alone, or by engines.

use std::fs;

use fastrand::Rng;
use roost_jsflow::{Absent, TaskSet, Threads, TrainingOptions, TrainingOutput, TrainingSet};
use roost_model::TopicName;
use roost_records::RecordFile;
use serde_json::json;

use crate::generate::{TOPICS, per_user_program};
use crate::{case, seeds_in};

const UNIT_MS: i64 = 1000;

struct Sample {
    text: String,
    /// Each topic's events, and then the rows, as JSON Lines.
    files: [String; 3],
}

impl Sample {
    fn of_seed(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let text = per_user_program(random, UNIT_MS);
        let (mut files, mut now) = (<[String; 3]>::default(), 1_700_000_000_000);
        // The longest bursts fill a group past the size at which it changes its form.
        let burst = random.choice([1, 3, 20]).unwrap();
        for id in 0..100 {
            if random.u8(..burst) == 0 {
                now += random.choice([1, 499, 500, 500, 1000, 1000, 3000]).unwrap();
            }
            let mut event = case::record(random, id).0;
            event["ts"] = now.into();
            files[usize::from(random.u8(..4) == 0)] += &format!("{event}\n");
            let user = random.choice([json!("ann"), json!("bob"), json!(42)]).unwrap();
            let ts = now + random.i64(0..2) + random.choice([0, 0, 1, 5]).unwrap() * UNIT_MS;
            if random.bool() {
                files[2] += &format!("{}\n", json!({"user": user, "ts": ts}));
            }
        }
        Self { text, files }
    }

    /// Returns the rows and how many features were pulled, unless the text is refused.
    fn run(&self, text: &str, may_pull: bool) -> Option<(Vec<String>, usize)> {
        let tasks = TaskSet::parse(&[("random.jsflow".into(), text.into())]).ok()?;
        let dir = tempfile::tempdir().unwrap();
        let open = |index: usize| {
            let path = dir.path().join(format!("{index}.jsonl"));
            fs::write(&path, &self.files[index]).unwrap();
            RecordFile::open(&path, 1 << 20).unwrap()
        };
        let inputs = (0..2).map(|index| (TopicName::parse(TOPICS[index]).unwrap(), open(index)));
        let inputs = inputs.filter(|(topic, _)| tasks.tasks()[0].topics().contains(&topic));
        let threads = &Threads::default();
        let options = TrainingOptions { max_file_bytes: 0, threads, scripts: &Absent, may_pull };
        let mut set =
            TrainingSet::new(&tasks, inputs.collect(), open(2), options, &mut drop).unwrap();
        let mut rows = Vec::new();
        let row = &mut |json: &str| {
            rows.push(json.to_owned());
            Ok(())
        };
        set.write(TrainingOutput { row, set_aside: &mut |_, _| Ok(()), advance: &mut || {} })
            .unwrap();
        Some((rows, set.pulled_features()))
    }

    /// Returns the first row on which they differ. `None` is for a text that is not pulled.
    fn compare(&self, pulled_text: &str) -> Option<Result<(), String>> {
        let (pulled, _) = self.run(pulled_text, true).filter(|(_, pulled)| *pulled > 0)?;
        let (pushed, none) = self.run(&self.text, false)?;
        assert_eq!((none, pulled.len()), (0, pushed.len()));
        let difference = pulled.iter().zip(&pushed).find(|(pulled, pushed)| pulled != pushed);
        Some(difference.map_or(Ok(()), |(pulled, pushed)| Err(format!("{pulled}\n{pushed}"))))
    }
}

#[test]
fn pulled_features_equal_those_of_engines() {
    let mut covered = String::new();
    for seed in seeds_in("AGREEMENT_SEEDS").unwrap_or(0..150) {
        let sample = Sample::of_seed(seed);
        match sample.compare(&sample.text) {
            Some(Ok(())) => covered += &sample.text,
            Some(Err(rows)) => panic!("seed {seed}:\n{}\n{rows}", sample.text),
            None => {}
        }
    }
    let constructs = ["join", "sort", "expand", ", last ", "precision", "forever", "collect("];
    for construct in constructs.into_iter().chain(["decayed_sum", "stddev", "approx_"]) {
        assert!(covered.contains(construct), "{construct}");
    }
}

#[test]
fn a_pulled_feature_that_is_wrong_is_noticed() {
    for (right, wrong) in [("min(", "max("), ("first(", "last("), ("000 ms", "001 ms")] {
        let mut samples = (0..200).map(Sample::of_seed).filter(|it| it.text.contains(right));
        let is_noticed =
            |it: Sample| matches!(it.compare(&it.text.replace(right, wrong)), Some(Err(_)));
        assert!(samples.any(is_noticed), "{wrong}");
    }
}
