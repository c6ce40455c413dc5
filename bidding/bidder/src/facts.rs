//! What caps and formulas ask about one request. Each part is fetched once, when first needed.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::{HashMap, HashMapExt, HashSet};
use roost_jsflow::{Fault, Reads, Text, Value};
use roost_openrtb::Outline;
use serde_json::value::RawValue;

use crate::campaigns::Campaign;
use crate::formula::{Formula, PartsRead};
use crate::functions::{Functions, Trace};
use crate::log::Evidence;
use crate::privacy::Visibility;
use crate::request::Impression;

/// How many results one request usually keeps.
const USUAL_FORMULAS: usize = 14;
const LOADED_PLACES: usize = 16;

pub(crate) type FeatureSource<'a> = &'a dyn Fn(&str) -> Option<Value>;

/// A field of the record that formulas see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Request,
    Impression,
    Features,
}

impl Part {
    const ALL: [Self; 3] = [Self::Request, Self::Impression, Self::Features];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Impression => "imp",
            Self::Features => "features",
        }
    }
}

pub(crate) struct Facts<'a> {
    /// The fields that have been read so far, by [`Part`].
    parts: [Vec<(Text, Value)>; 3],
    /// `{request, imp, features, time}`, unless a part has grown since it was made.
    record: Option<Value>,
    time_ms: u64,
    functions: Functions<'a>,
    /// Some of what formulas read that is in the record already, apart from the impression.
    loaded: [Option<&'a PartsRead>; LOADED_PLACES],
    request: &'a Outline<'a>,
    visibility: Visibility<'a>,
    /// The request's top-level fields that are not in the record yet.
    unread_fields: Option<HashMap<&'a str, &'a str>>,
    /// The JSON of the impression that is in the record.
    impression_json: &'a str,
    /// Looks up the user's features. It is `None` for an anonymous user.
    source: Option<FeatureSource<'a>>,
    known_features: &'a [String],
    fetched_features: HashSet<&'a str>,
    /// The cached results of formulas that do not read the impression, by the formula's number.
    values: HashMap<usize, Result<Value, Fault>>,
    /// The request has several impressions, so even one campaign's formula may be needed again.
    pub keeps_all_values: bool,
}

impl<'a> Facts<'a> {
    pub fn new(
        request: &'a Outline<'a>,
        visibility: Visibility<'a>,
        source: Option<FeatureSource<'a>>,
        known_features: &'a [String],
        functions: Functions<'a>,
        time_ms: u64,
    ) -> Self {
        Self {
            parts: Default::default(),
            record: None,
            time_ms,
            functions,
            loaded: Default::default(),
            request,
            visibility,
            unread_fields: None,
            impression_json: "",
            source,
            known_features,
            fetched_features: HashSet::default(),
            values: HashMap::with_capacity(USUAL_FORMULAS),
            keeps_all_values: false,
        }
    }

    /// Returns the user's feature, or null if they do not have it.
    pub fn feature(&mut self, name: &'a str) -> &Value {
        if let Some(source) = self.source
            && self.fetched_features.insert(name)
            && let Some(value) = source(name)
        {
            self.add(Part::Features, [(name.into(), value)]);
        }
        self.known(Part::Features, name)
    }

    pub fn field(&mut self, part: Part, name: &'a str, impression: &Impression<'a>) -> &Value {
        match part {
            Part::Features => return self.feature(name),
            Part::Request => self.read_request(Some(&[name])),
            Part::Impression => self.read_impression(impression),
        }
        self.known(part, name)
    }

    pub fn features_of(&self, formula: &'a Formula) -> &'a [String] {
        match &formula.reads.features {
            Reads::Nothing => &[],
            Reads::Fields(names) => names,
            Reads::Everything => self.known_features,
        }
    }

    pub fn value(
        &mut self,
        formula: &'a Formula,
        impression: &Impression<'a>,
    ) -> Result<Value, Fault> {
        if formula.reads.imp != Reads::Nothing
            || !(self.keeps_all_values || formula.is_shared.load(Relaxed))
        {
            return self.evaluate(formula, impression);
        } else if let Some(value) = self.values.get(&formula.number) {
            return value.clone();
        }
        let value = self.evaluate(formula, impression);
        self.values.insert(formula.number, value.clone());
        value
    }

    fn evaluate(
        &mut self,
        formula: &'a Formula,
        impression: &Impression<'a>,
    ) -> Result<Value, Fault> {
        let reads = &*formula.reads;
        let place = &mut self.loaded
            [std::ptr::from_ref(reads).addr() / size_of::<PartsRead>() % LOADED_PLACES];
        if !place.replace(reads).is_some_and(|known| std::ptr::eq(known, reads)) {
            for name in self.features_of(formula) {
                self.feature(name);
            }
            match &formula.reads.request {
                Reads::Nothing => {}
                Reads::Fields(names) => self.read_request(Some(names)),
                Reads::Everything => self.read_request::<&str>(None),
            }
        }
        if formula.reads.imp != Reads::Nothing {
            self.read_impression(impression);
        }
        let record = self.record.get_or_insert_with(|| {
            let object = |part: Part| Value::Object(self.parts[part as usize].as_slice().into());
            let [request, imp, features] = Part::ALL.map(|part| (part.name().into(), object(part)));
            Value::Object([request, imp, features, ("time".into(), self.time_ms.into())].into())
        });
        formula.expression.value_with(record, &self.functions)
    }

    /// Those that tasks keep, and any other that has been read.
    pub fn all_features(&mut self) -> Value {
        for name in self.known_features {
            self.feature(name);
        }
        Value::Object(self.parts[Part::Features as usize].as_slice().into())
    }

    /// The request as formulas see it, or `None` if they see all of it.
    pub fn restricted_request(&mut self) -> Option<Value> {
        self.visibility.restricts().then(|| {
            self.read_request::<&str>(None);
            Value::Object(self.parts[Part::Request as usize].as_slice().into())
        })
    }

    /// What the campaign's formulas saw. Nothing is read or predicted twice, so that is as it was.
    pub fn evidence(&mut self, campaign: &'a Campaign, impression: &Impression<'a>) -> Evidence {
        self.functions.start_trace();
        for formula in campaign.when.iter().chain(&campaign.computed_price) {
            let _ = self.evaluate(formula, impression);
        }
        let log = campaign.log.as_ref().map_or(Ok(Value::Null), |it| self.evaluate(it, impression));
        let log_error = log.as_ref().err().map(Fault::to_string);
        let Trace { keys, models } = self.functions.end_trace();
        let (keys, models) = (Value::object(keys), Value::object(models));
        Evidence {
            features: self.all_features(),
            keys,
            models,
            log: log.unwrap_or_default(),
            log_error,
        }
    }

    fn known(&self, part: Part, name: &str) -> &Value {
        let found = self.parts[part as usize].iter().find(|(own, _)| own == name);
        found.map_or(&Value::Null, |(_, value)| value)
    }

    fn read_impression(&mut self, impression: &Impression<'a>) {
        if !std::ptr::eq(self.impression_json, impression.json) {
            self.impression_json = impression.json;
            self.parts[Part::Impression as usize].clear();
            self.functions.forget_calls();
            let (visibility, whole) = (self.visibility, tree(impression.json));
            let fields = whole.fields().iter().filter_map(|(name, value)| {
                Some((name.clone(), visibility.restrict(name, value.clone())?))
            });
            self.add(Part::Impression, fields);
        }
    }

    /// Adds the named fields of the request to the record, or all of them for `None`.
    fn read_request<S: AsRef<str>>(&mut self, names: Option<&[S]>) {
        let unread = self.unread_fields.get_or_insert_with(|| self.request.fields().collect());
        let wanted: Vec<_> = match names {
            Some(names) => names.iter().filter_map(|it| unread.remove_entry(it.as_ref())).collect(),
            None => unread.drain().collect(),
        };
        if wanted.is_empty() {
            return;
        }
        let visibility = self.visibility;
        let fields = wanted
            .into_iter()
            .filter_map(|(name, json)| Some((name.into(), visibility.restrict(name, tree(json))?)));
        self.add(Part::Request, fields);
    }

    /// Adds fields that the part does not have yet.
    fn add(&mut self, part: Part, fields: impl IntoIterator<Item = (Text, Value)>) {
        self.parts[part as usize].extend(fields);
        self.record = None;
    }
}

/// What no `Value` can hold, such as `1e999` or half a surrogate pair, is null and spoils no other part.
fn tree(json: &str) -> Value {
    let by_fields = || {
        let fields: HashMap<String, &RawValue> = serde_json::from_str(json).ok()?;
        Some(Value::object(fields.into_iter().map(|(name, json)| (name.into(), tree(json.get())))))
    };
    let by_items = || {
        let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        Some(items.into_iter().map(|json| tree(json.get())).collect())
    };
    serde_json::from_str(json).ok().or_else(by_fields).or_else(by_items).unwrap_or_default()
}
