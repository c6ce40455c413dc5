//! `roost model`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use hyper::Method;
use roost_bidder::book::MAX_MODEL_BYTES;

use super::output::{write_json, write_table, write_unreachable};
use super::{Client, Result, encoded, failed};
use crate::models::{ModelList, ModelPut, ModelView};

const COLUMNS: (&str, usize) = ("MODEL,OBJECTIVE,PUT,INPUTS,TREES,BYTES", 4);

impl Client {
    pub fn put_model(&self, name: &str, file: &Path, out: &mut dyn Write) -> Result<()> {
        let (mut text, shown) = (Vec::new(), file.to_string_lossy());
        let read = File::open(file)
            .and_then(|it| it.take(MAX_MODEL_BYTES as u64 + 1).read_to_end(&mut text));
        // The server refuses it unread, which may break the connection before it can say why.
        if read.map_err(|cause| failed(format!("cannot read {shown}: {cause}")))? > MAX_MODEL_BYTES
        {
            return Err(failed(format!("{shown} is larger than {} MiB", MAX_MODEL_BYTES >> 20)));
        }
        let path = format!("{}?file={}", path_of(name), encoded(&shown));
        let ModelPut { model, unconfirmed } = self.ask(Method::PUT, &path, text.into())?;
        write_models(&[model], out)?;
        Ok(write_unreachable(out, &unconfirmed)?)
    }

    pub fn list_models(&self, json: bool, out: &mut dyn Write) -> Result<()> {
        let list: ModelList = self.get("/v1/models")?;
        Ok(match list.models.is_empty() {
            _ if json => write_json(out, &list),
            true => writeln!(out, "no models"),
            false => write_models(&list.models, out),
        }?)
    }

    pub fn remove_model(&self, name: &str) -> Result<()> {
        self.request(Method::DELETE, &path_of(name), Bytes::new()).map(drop)
    }
}

fn path_of(name: &str) -> String {
    format!("/v1/models/{}", encoded(name))
}

fn write_models(models: &[ModelView], out: &mut dyn Write) -> io::Result<()> {
    let row = |model: &ModelView| {
        let put =
            humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(model.put_ms));
        let ModelView { name, objective, inputs, trees, bytes, .. } = model;
        [
            name.clone(),
            objective.clone(),
            put.to_string(),
            inputs.join(" "),
            trees.to_string(),
            bytes.to_string(),
        ]
    };
    write_table(out, COLUMNS, models.iter().map(row))
}
