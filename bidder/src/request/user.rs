//! Finds the user in a bid request.

use std::borrow::Cow;

use roost_model::UserId;
use serde::Deserialize;

use super::body::{BadRequest, json_text, parse_object};
use super::field::Field;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Request<'a> {
    user: Field<'a>,
    device: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct User<'a> {
    id: Field<'a>,
    buyeruid: Field<'a>,
    eids: Field<'a>,
    ext: Field<'a>,
}

/// Where OpenRTB 2.5 keeps `eids`.
#[derive(Deserialize)]
struct UserExtension<'a> {
    #[serde(borrow)]
    eids: Field<'a>,
}

#[derive(Deserialize)]
struct Device<'a> {
    #[serde(borrow)]
    ifa: Field<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct ExtendedId<'a> {
    source: Field<'a>,
    uids: Field<'a>,
}

#[derive(Deserialize)]
struct Uid<'a> {
    #[serde(borrow)]
    id: Field<'a>,
}

/// `user.buyeruid`, else a non-zero `device.ifa`, else the id from `eids_source`, else `user.id`.
pub fn find_user(json: &[u8], eids_source: Option<&str>) -> Result<Option<UserId>, BadRequest> {
    let text = json_text(json)?;
    let request: Request = parse_object(&text, "a bid request")?;
    let user: User = request.user.object().unwrap_or_default();
    let id = (user.buyeruid.text())
        .or_else(|| advertising_id(request.device))
        .or_else(|| extended_id(user.eids, eids_source?))
        .or_else(|| {
            let source = eids_source?;
            extended_id(user.ext.object::<UserExtension>()?.eids, source)
        })
        .or_else(|| user.id.text());
    Ok(id.and_then(|id| UserId::from_foreign(&id)))
}

/// All devices that opt out of tracking send the same id, made of zeros.
fn advertising_id(device: Field<'_>) -> Option<Cow<'_, str>> {
    let ifa = device.object::<Device>()?.ifa.text()?;
    ifa.contains(|it| !matches!(it, '0' | '-' | ' ')).then(|| ifa.to_ascii_lowercase().into())
}

fn extended_id<'a>(eids: Field<'a>, source: &str) -> Option<Cow<'a, str>> {
    eids.items()
        .filter_map(Field::object::<ExtendedId>)
        .filter(|eid| eid.source.text().is_some_and(|it| it.eq_ignore_ascii_case(source)))
        .flat_map(|eid| eid.uids.items())
        .find_map(|uid| uid.object::<Uid>()?.id.text())
}
