//! The second pass over a file: its records in the order of their times, and then as they were given.

use std::vec;

use roost_records::{Chunks, RecordFile, Records};

use super::survey::Survey;
use crate::files::RunError;
use crate::value::{Projection, Text, Value};

pub(super) struct Timeline<'f> {
    name: String,
    chunks: Chunks<'f>,
    survey: &'f Survey,
    /// What is decoded of each record.
    fields: Projection,
    /// What is decoded of one in which some other field is out of range.
    header: Projection,
    /// One chunk of a file that is in order, or else all.
    held: Vec<Records>,
    /// The records of `held` that are still to come.
    places: vec::IntoIter<Place>,
    /// How many records have been read, and how many of them were repeats.
    read: (usize, usize),
    current: Option<(Place, i64, Decoded)>,
}

#[derive(Clone, Copy)]
struct Place {
    number: usize,
    chunk: u32,
    index: u32,
}

struct Decoded {
    record: Value,
    is_complete: bool,
}

pub(super) struct Record<'r> {
    pub time: i64,
    /// Its place in the file, from 0.
    pub number: usize,
    pub json: &'r str,
    decoded: &'r Decoded,
}

impl Record<'_> {
    #[inline]
    pub fn user(&self) -> Option<Text> {
        self.decoded.record.field("user").user_name()
    }

    /// Returns the fields that were asked for, unless one cannot be decoded.
    pub fn decoded(&self) -> Option<&Value> {
        self.decoded.is_complete.then_some(&self.decoded.record)
    }
}

impl<'f> Timeline<'f> {
    pub fn new(
        file: &'f mut RecordFile,
        survey: &'f Survey,
        mut fields: Projection,
    ) -> Result<Self, RunError> {
        let header = Projection::Fields(vec!["user".into(), "ts".into()]);
        fields.add_all(&header);
        let (name, chunks) = (file.name().to_owned(), file.chunks()?);
        let (held, places, read, current) = Default::default();
        let mut timeline =
            Self { name, chunks, survey, fields, header, held, places, read, current };
        if !survey.is_ordered {
            timeline.sort()?;
        }
        timeline.advance().map(|()| timeline)
    }

    #[inline]
    pub fn time(&self) -> Option<i64> {
        self.current.as_ref().map(|(_, time, _)| *time)
    }

    #[inline]
    pub fn current(&self) -> Option<Record<'_>> {
        let (place, time, decoded) = self.current.as_ref()?;
        Some(Record { time: *time, number: place.number, json: self.json(*place), decoded })
    }

    pub fn advance(&mut self) -> Result<(), RunError> {
        let before = self.current.take().map(|(_, time, _)| time);
        while self.places.len() == 0 && self.read.0 < self.survey.count {
            self.held.clear();
            self.places = self.read_chunk()?.into_iter();
        }
        let Some(place) = self.places.next() else { return Ok(()) };
        let decoded = match self.fields.decode(self.json(place)) {
            Ok(record) => Decoded { record, is_complete: true },
            Err(_) => Decoded { record: self.header_of(place), is_complete: false },
        };
        let time = decoded.record.field("ts").as_time().filter(|time| Some(*time) >= before);
        self.current = Some((place, time.ok_or_else(|| self.changed())?, decoded));
        Ok(())
    }

    fn sort(&mut self) -> Result<(), RunError> {
        let mut timed = Vec::with_capacity(self.survey.count);
        while self.read.0 < self.survey.count {
            let places = self.read_chunk()?.into_iter();
            timed.extend(places.map(|it| (self.header_of(it).field("ts").as_time(), it)));
        }
        timed.sort_unstable_by_key(|(time, place)| (*time, place.number));
        self.places = Vec::from_iter(timed.into_iter().map(|(_, place)| place)).into_iter();
        Ok(())
    }

    /// Leaves out repeats, and what has been added to the file since it was checked.
    fn read_chunk(&mut self) -> Result<Vec<Place>, RunError> {
        let records = self.chunks.next().ok_or_else(|| self.changed())??;
        let (mut places, (read, repeats)) = (Vec::with_capacity(records.len()), &mut self.read);
        for index in 0..records.len().min(self.survey.count - *read) {
            if self.survey.repeats.get(*repeats) == Some(read) {
                *repeats += 1;
            } else {
                places.push(Place {
                    number: *read,
                    chunk: self.held.len() as u32,
                    index: index as u32,
                });
            }
            *read += 1;
        }
        self.held.push(records);
        Ok(places)
    }

    #[inline]
    fn json(&self, place: Place) -> &str {
        self.held[place.chunk as usize].json(place.index as usize)
    }

    fn header_of(&self, place: Place) -> Value {
        self.header.decode(self.json(place)).unwrap_or_default()
    }

    fn changed(&self) -> RunError {
        RunError::Changed { file: self.name.clone() }
    }
}
