//! Runs one batch of a udf in QuickJS.

use rquickjs::context::EvalOptions;
use rquickjs::{Array, Coerced, Function, Value};

use super::realm::{Realm, Scope};
use super::source;
use crate::failure::{Cause, Fault};
use crate::wire::{Answers, MAX_BATCH_RESULT_BYTES, MAX_RESULT_BYTES, Request};

pub struct Engine(Realm);

impl Engine {
    pub fn new(memory_bytes: usize) -> rquickjs::Result<Self> {
        Realm::new(memory_bytes, |ctx| ctx.eval(include_str!("udf.js"))).map(Self)
    }

    pub fn run(&self, request: &Request) -> Answers {
        let answers = self.0.enter(|scope| scope.run(request))?;
        // No job is ever run, so what the function left for later would silently not happen.
        if self.0.is_job_pending() { Err(Cause::Asynchronous.into()) } else { Ok(answers) }
    }
}

impl<'js> Scope<'js> {
    fn run(&self, request: &Request) -> Answers {
        // Before the source is evaluated, since it may change the built-in objects.
        let records =
            self.parse_all(&request.records).map_err(self.fault_as(Cause::RecordNotJson))?;
        let function = self.evaluate(request.source)?;
        if request.records.is_empty() {
            return Ok(Vec::new());
        }
        let returned = function.call((records,)).map_err(self.fault_as(Cause::Threw))?;
        let results = self.one_for_each(returned, request.records.len())?;
        let mut answers = Vec::with_capacity(request.records.len());
        let mut bytes = 0;
        for index in 0..request.records.len() {
            let result = results.get(index).map_err(self.fault_as(Cause::Threw))?;
            let answer = match self.write(result) {
                Err(fault) if fault.cause.ends_child() => return Err(fault),
                answer => answer,
            };
            bytes += answer.as_ref().map_or(0, String::len);
            if bytes > MAX_BATCH_RESULT_BYTES {
                return Err(Cause::ResultTooLarge.into());
            }
            answers.push(answer);
        }
        Ok(answers)
    }

    fn parse_all(&self, texts: &[&str]) -> rquickjs::Result<Array<'js>> {
        let records = Array::new(self.ctx.clone())?;
        for (index, &text) in texts.iter().enumerate() {
            records.set(index, self.parse(text)?)?;
        }
        Ok(records)
    }

    fn evaluate(&self, source: &str) -> Result<Function<'js>, Fault> {
        let mut options = EvalOptions::default();
        options.strict = false;
        options.filename = Some("udf".into());
        // The comma makes `function` start an expression. Unlike brackets, it lets a semicolon or a
        // comment follow.
        let evaluated = self.ctx.eval_with_options(format!("0, {source}"), options);
        let value: Value = evaluated.map_err(self.fault_as(Cause::BadSource))?;
        let function = value.into_function().ok_or_else(|| {
            Fault::new(Cause::BadSource, "expected a function, such as `records => records`")
        })?;
        let text: Coerced<String> =
            function.as_value().get().map_err(self.fault_as(Cause::BadSource))?;
        if source::is_one_of_several(source, &text) {
            let detail = "expected one function, with nothing after it: put helpers inside it";
            return Err(Fault::new(Cause::BadSource, detail));
        }
        Ok(function)
    }

    fn one_for_each(&self, returned: Value<'js>, count: usize) -> Result<Array<'js>, Fault> {
        if returned.is_promise() {
            return Err(Cause::Asynchronous.into());
        }
        let Some(results) = returned.into_array() else {
            return Err(Fault::new(Cause::WrongLength, "it did not return an array"));
        };
        // `Array::len` panics at 2^31.
        let length: f64 = results.as_object().get("length").map_err(self.fault_as(Cause::Threw))?;
        match length == count as f64 {
            true => Ok(results),
            false => {
                Err(Fault::new(Cause::WrongLength, &format!("it returned {length} for {count}")))
            }
        }
    }

    fn write(&self, result: Value<'js>) -> Result<String, Fault> {
        if result.is_undefined() {
            return Ok("null".into());
        }
        if result.is_promise() {
            return Err(Cause::Asynchronous.into());
        }
        let text = self.ctx.json_stringify(result).map_err(self.fault_as(Cause::ResultNotJson))?;
        let text = text.ok_or(Cause::ResultNotJson)?;
        let text = text.to_string().map_err(self.fault_as(Cause::ResultNotJson))?;
        match text.len() <= MAX_RESULT_BYTES {
            true => Ok(roost_text::replace_lone_surrogates(&text).into()),
            false => Err(Cause::ResultTooLarge.into()),
        }
    }
}
