//! What caps and formulas ask about one request. Each part is fetched once, when first needed.

use foldhash::{HashMap, HashMapExt, HashSet};
use roost_jsflow::{Fault, Reads, Text, Value};
use roost_openrtb::Outline;
use serde_json::value::RawValue;

use crate::formula::Formula;
use crate::privacy::Visibility;
use crate::request::Impression;

/// How many formulas one request usually evaluates.
const USUAL_FORMULAS: usize = 64;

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
    /// `{request, imp, features}`, unless a part has grown since it was made.
    record: Option<Value>,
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
}

impl<'a> Facts<'a> {
    pub fn new(
        request: &'a Outline<'a>,
        visibility: Visibility<'a>,
        source: Option<FeatureSource<'a>>,
        known_features: &'a [String],
    ) -> Self {
        Self {
            parts: Default::default(),
            record: None,
            request,
            visibility,
            unread_fields: None,
            impression_json: "",
            source,
            known_features,
            fetched_features: HashSet::default(),
            values: HashMap::with_capacity(USUAL_FORMULAS),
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
        match &formula.features {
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
        if let Some(value) = self.values.get(&formula.number) {
            return value.clone();
        }
        for name in self.features_of(formula) {
            self.feature(name);
        }
        match &formula.request {
            Reads::Nothing => {}
            Reads::Fields(names) => self.read_request(Some(names)),
            Reads::Everything => self.read_request::<&str>(None),
        }
        if formula.imp != Reads::Nothing {
            self.read_impression(impression);
        }
        let record = self.record.get_or_insert_with(|| {
            let object = |part: Part| Value::Object(self.parts[part as usize].as_slice().into());
            Value::Object(Part::ALL.map(|part| (part.name().into(), object(part))).into())
        });
        let value = formula.expression.value(record);
        if formula.imp == Reads::Nothing {
            self.values.insert(formula.number, value.clone());
        }
        value
    }

    fn known(&self, part: Part, name: &str) -> &Value {
        let found = self.parts[part as usize].iter().find(|(own, _)| own == name);
        found.map_or(&Value::Null, |(_, value)| value)
    }

    fn read_impression(&mut self, impression: &Impression<'a>) {
        if !std::ptr::eq(self.impression_json, impression.json) {
            self.impression_json = impression.json;
            self.parts[Part::Impression as usize].clear();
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
