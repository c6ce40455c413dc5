//! A LightGBM text model with named inputs. `bosk` reads and walks the trees.

use std::collections::BTreeSet;

use bosk::LgbModel;
use foldhash::HashMap;
use roost_jsflow::{Fault, Value};

const MAX_INPUTS: usize = 1000;
/// A tree takes about 20 lines. `bosk` lists them all, which for empty ones takes 16 times the text.
const MAX_LINES: usize = 1 << 20;

#[derive(Debug)]
pub struct Model {
    trees: LgbModel,
    objective: String,
    inputs: Vec<String>,
    /// For each input that was a pandas `category`, the code of each of its values.
    codes: Vec<Option<HashMap<Value, usize>>>,
}

impl Model {
    pub fn parse(text: &str) -> Result<Self, String> {
        let header =
            Vec::from_iter(text.lines().take_while(|it| !it.starts_with("Tree=")).take(100));
        let field =
            |name: &str| header.iter().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        let Some(names) = field("feature_names").filter(|_| field("max_feature_idx").is_some())
        else {
            return Err(
                "it is not a LightGBM text model, as `Booster.save_model` writes one".into()
            );
        };
        if text.lines().nth(MAX_LINES).is_some() {
            return Err(format!("it has over {MAX_LINES} lines"));
        }
        let cut_short = || "the file is cut short".to_owned();
        let (trees, footer) = text.split_once("\nend of trees").ok_or_else(cut_short)?;
        let has_line = |wanted| footer.lines().any(|line| line.trim() == wanted);
        if has_line("parameters:") && !has_line("end of parameters") {
            return Err(cut_short());
        }
        let trees = LgbModel::parse(trees).map_err(|error| error.to_string())?;
        let listed = field("tree_sizes").map(|sizes| sizes.split_whitespace().count());
        if let Some(listed) = listed.filter(|listed| *listed != trees.num_trees()) {
            return Err(format!("it lists {listed} trees, and holds {}", trees.num_trees()));
        }
        let names = names.split(' ').filter(|name| !name.is_empty());
        let inputs = Vec::from_iter(names.take(MAX_INPUTS + 1).map(String::from));
        if inputs.len() > MAX_INPUTS {
            return Err(format!("it has over {MAX_INPUTS} inputs"));
        } else if BTreeSet::from_iter(&inputs).len() != trees.num_features()
            || inputs.len() != trees.num_features()
        {
            return Err("its `feature_names` do not name each input once".into());
        }
        let codes = codes_in(footer, field("feature_infos").unwrap_or_default(), &inputs)?;
        let objective = field("objective").and_then(|it| it.split(' ').next()).unwrap_or("custom");
        Ok(Self { trees, objective: objective.into(), inputs, codes })
    }

    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    pub fn objective(&self) -> &str {
        &self.objective
    }

    pub fn trees(&self) -> usize {
        self.trees.num_trees()
    }

    /// The numbers that the trees see for an object of inputs. NaN is LightGBM's missing value.
    pub(crate) fn row(&self, given: &Value) -> Result<Vec<f64>, Fault> {
        let number = |(at, name): (usize, &String)| {
            // Formulas tend to list the inputs in the model's order.
            let in_place = given.fields().get(at).filter(|(own, _)| own == name).map(|it| &it.1);
            let value = in_place.or_else(|| given.get(name));
            let value = value
                .ok_or_else(|| Fault::new(format!("the model's input `{name}` is not given")))?;
            let number = match (value, &self.codes[at]) {
                (Value::Null, _) => Some(f64::NAN),
                (Value::Array(_) | Value::Object(_), _) => None,
                (_, Some(codes)) => Some(codes.get(value).map_or(f64::NAN, |code| *code as f64)),
                (Value::Bool(truth), _) => Some(u8::from(*truth).into()),
                // Exchanges send numbers as strings.
                (Value::Text(text), _) => text.trim().parse().ok(),
                _ => value.as_f64(),
            };
            number.ok_or_else(|| {
                let kind = if self.codes[at].is_some() { "a category" } else { "a number" };
                value.wrong_type(&format!("the model's input `{name}` needs {kind}"))
            })
        };
        self.inputs.iter().enumerate().map(number).collect()
    }

    pub(crate) fn predict(&self, row: &[f64]) -> f64 {
        self.trees.predict_unchecked(row)
    }
}

/// Python lists the values of each pandas `category` column, without saying which columns those are.
fn codes_in(
    footer: &str,
    infos: &str,
    names: &[String],
) -> Result<Vec<Option<HashMap<Value, usize>>>, String> {
    let inputs = names.len();
    let after = |start| footer.lines().find_map(|line| line.strip_prefix(start));
    let lists: Option<Vec<Vec<Value>>> =
        serde_json::from_str(after("pandas_categorical:").unwrap_or("null"))
            .map_err(|error| format!("its `pandas_categorical` cannot be read: {error}"))?;
    let (lists, mut codes) = (lists.unwrap_or_default(), vec![None; inputs]);
    if lists.is_empty() {
        return Ok(codes);
    }
    // An input is described as `[LEAST:MOST]`, as `none` if it is constant, or by its codes.
    let infos = Vec::from_iter(infos.split_whitespace().take(inputs));
    let seen = |at: usize| {
        let listed = infos.get(at).filter(|info| !info.starts_with('[')).into_iter();
        listed.flat_map(|info| info.split(':')).filter_map(|code| code.parse::<usize>().ok())
    };
    let declared = after("[categorical_feature:").unwrap_or_default().split([',', ']']);
    let declared = BTreeSet::from_iter(declared.filter_map(|at| at.trim().parse::<usize>().ok()));
    let columns = Vec::from_iter(
        (0..inputs).filter(|at| declared.contains(at) || seen(*at).next().is_some()),
    );
    let fits = |(at, values): (&usize, &Vec<Value>)| seen(*at).all(|code| code < values.len());
    if columns.len() != lists.len() || !columns.iter().zip(&lists).all(fits) {
        return Err(
            "the file does not say which inputs its pandas categories belong to. Give every \
                    categorical column, and no other, the dtype `category`, without an order"
                .into(),
        );
    }
    for (at, values) in columns.into_iter().zip(lists) {
        // An ordered category is trained as its codes. Text given for those is a fault, and a number would pass.
        let is_own_code = |(value, code): (&Value, u32)| value.as_f64() == Some(code.into());
        if values.iter().all(|it| it.as_f64().is_some())
            && !values.iter().zip(0..).all(is_own_code)
            && infos.contains(&&*format!("[0:{}]", values.len() - 1))
        {
            return Err(format!(
                "the file does not say whether its pandas category of numbers is `{}` or an input \
                 that runs from 0 to {}. Train with that category's values as strings",
                names[at],
                values.len() - 1
            ));
        }
        let respelt = values.iter().zip(0..).filter_map(|(it, code)| Some((respelt(it)?, code)));
        codes[at] = Some(respelt.chain(values.iter().cloned().zip(0..)).collect());
    }
    Ok(codes)
}

/// A number as a string, or the reverse. Exchanges send either, and a trained column has one type.
fn respelt(value: &Value) -> Option<Value> {
    match value {
        Value::Text(text) => serde_json::from_str::<Value>(text)
            .ok()
            .filter(|number| digits_of(number).is_some_and(|it| it == **text)),
        number => digits_of(number).map(|it| Value::Text(it.as_str().into())),
    }
}

fn digits_of(value: &Value) -> Option<String> {
    value.as_f64().map(|number| number.to_string())
}
