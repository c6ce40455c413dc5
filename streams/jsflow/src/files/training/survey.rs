//! The first pass over a file: it checks every record, and finds whether they are in time order.

use foldhash::HashSet;
use roost_model::limits::{MAX_JSON_DEPTH, json_is_too_deep};
use roost_model::{EventError, parse_user};
use roost_records::{Column, RecordFile};

use crate::diagnostic::printable;
use crate::files::header::{EventHeader, time_of};
use crate::files::log::repeats_warning;
use crate::files::times::{SuspectTime, find_suspect_time, is_plausible, is_spelled_out};
use crate::files::{RunError, json_mistake};
use crate::value::{Text, Value, decode_fields};

/// This many implausible times are enough to tell what they were meant as.
const MOST_ODD_TIMES: usize = 1 << 16;
/// No JSON gives this, so it shows that a field is missing and not null.
const MISSING: Value = Value::Float(f64::NAN);

pub(super) struct Survey {
    pub count: usize,
    pub is_ordered: bool,
    /// The numbers of the events that repeat an earlier one, from 0.
    pub repeats: Vec<usize>,
    pub columns: Vec<Column>,
}

impl Survey {
    /// `seen` has the topic's users and ids so far.
    pub fn of_events(
        file: &mut RecordFile,
        seen: &mut HashSet<u128>,
        warnings: &mut Vec<String>,
        checked: &mut dyn FnMut(usize),
    ) -> Result<Self, RunError> {
        let survey = Self::of(file, warnings, checked, &mut |json| {
            let EventHeader { time, dedup_key } = EventHeader::of(json)?;
            Ok((time, dedup_key.is_some_and(|key| !seen.insert(key))))
        })?;
        if let Some(&first) = survey.repeats.first() {
            warnings.push(blame(file, first, repeats_warning(survey.repeats.len()))?.0.to_string());
        }
        Ok(survey)
    }

    pub fn of_rows(
        file: &mut RecordFile,
        features: &[&str],
        warnings: &mut Vec<String>,
        checked: &mut dyn FnMut(usize),
    ) -> Result<Self, RunError> {
        let names = ["ts", "user"].iter().chain(features);
        let mut fields = Vec::from_iter(names.map(|name| (Text::from(*name), MISSING)));
        let (mut number, mut anonymous, mut first_anonymous) = (0, 0, None);
        let own_name = features.iter().find(|name| ["ts", "user"].contains(name));
        let survey = Self::of(file, warnings, checked, &mut |json| {
            let (time, has_user) = check_row(json, &mut fields, own_name.copied())?;
            first_anonymous = first_anonymous.or((!has_user).then_some(number));
            (number, anonymous) = (number + 1, anonymous + usize::from(!has_user));
            Ok((time, false))
        })?;
        let named = survey.columns.iter().filter(|column| column.name == "ts");
        warnings.extend(named.filter_map(|it| Some(printable(&it.warning(file.name())?))));
        match first_anonymous {
            Some(first) if anonymous == survey.count => {
                let cause = "no row has a `user`, the field that says whose features it gets; if \
                             that has another name, rename it";
                return Err(blame(file, first, cause.into())?.0);
            }
            Some(first) => {
                let cause = format!(
                    "this row has no `user`, so its features are null ({anonymous} in this file)"
                );
                warnings.push(blame(file, first, cause)?.0.to_string());
            }
            None => {}
        }
        Ok(survey)
    }

    fn of(
        file: &mut RecordFile,
        warnings: &mut Vec<String>,
        checked: &mut dyn FnMut(usize),
        check: Check,
    ) -> Result<Self, RunError> {
        let mut survey =
            Self { count: 0, is_ordered: true, repeats: Vec::new(), columns: Vec::new() };
        let (mut latest, mut sample, mut has_plausible) = (i64::MIN, Vec::new(), false);
        let name = file.name().to_owned();
        for chunk in file.chunks()? {
            let chunk = chunk?;
            for (index, json) in chunk.iter().enumerate() {
                let bad_line = |cause| RunError::BadLine {
                    file: name.clone(),
                    place: chunk.place(index),
                    cause,
                };
                let (time, is_repeat) = check(json).map_err(bad_line)?;
                if is_repeat {
                    survey.repeats.push(survey.count);
                } else {
                    survey.is_ordered &= std::mem::replace(&mut latest, time) <= time;
                }
                let is_telling = match is_plausible(time) {
                    true => !std::mem::replace(&mut has_plausible, true),
                    false => sample.len() < MOST_ODD_TIMES,
                };
                sample.extend(is_telling.then_some((survey.count, time)));
                survey.count += 1;
            }
            for column in chunk.columns() {
                if survey.columns.iter().all(|known| known.name != column.name) {
                    survey.columns.push(column.clone());
                }
            }
            checked(chunk.len());
        }
        if let Some(SuspectTime { index, cause, is_sure }) =
            find_suspect_time(sample.iter().map(|(_, time)| *time))
        {
            match blame(file, sample[index].0, cause)? {
                (_, json) if is_spelled_out(&json) => {}
                (error, _) if is_sure => return Err(error),
                (doubt, _) => warnings.push(doubt.to_string()),
            }
        }
        Ok(survey)
    }
}

/// Gives a record's time and whether it is a repeat, or what is wrong with it.
type Check<'c> = &'c mut dyn FnMut(&str) -> Result<(i64, bool), String>;

/// Returns the row's time, and whether it has a user. `fields` are `ts`, `user` and the features.
fn check_row(
    json: &str,
    fields: &mut [(Text, Value)],
    taken: Option<&str>,
) -> Result<(i64, bool), String> {
    if !json.starts_with('{') {
        return Err("a row must be an object with `user` and `ts`".into());
    }
    if json_is_too_deep(json.as_bytes()) {
        return Err(format!("the row nests deeper than {MAX_JSON_DEPTH} levels"));
    }
    fields[..2].iter_mut().for_each(|(_, value)| *value = Value::Null);
    decode_fields(json, fields).map_err(|error| json_mistake(&error, json))?;
    let is_there = |(_, value): &&(Text, Value)| !matches!(value, Value::Float(it) if it.is_nan());
    if let Some(name) = fields[2..].iter().find(is_there).map(|it| it.0.as_str()).or(taken) {
        return Err(format!("the row's field `{name}` has the name of a feature; rename one"));
    }
    let time = time_of(&fields[0].1, json).map_err(|it| it.replacen("the event", "the row", 1))?;
    let has_user = match &fields[1].1 {
        Value::Null => false,
        user @ (Value::Text(_) | Value::Int(_)) if user.user_name().is_some() => true,
        user => {
            let user = serde_json::to_value(user).map_err(|_| EventError::BadUser);
            user.and_then(|it| parse_user(&it)).map_err(|error| error.to_string())?.is_some()
        }
    };
    Ok((time, has_user))
}

/// Finds a record again by its number, and returns the error about it and its JSON.
fn blame(
    file: &mut RecordFile,
    number: usize,
    cause: String,
) -> Result<(RunError, String), RunError> {
    let (name, mut index) = (file.name().to_owned(), number);
    for chunk in file.chunks()? {
        let chunk = chunk?;
        if index < chunk.len() {
            let error = RunError::BadLine { file: name, place: chunk.place(index), cause };
            return Ok((error, chunk.json(index).into()));
        }
        index -= chunk.len();
    }
    Err(RunError::Changed { file: name })
}
