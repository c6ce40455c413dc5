//! Warnings of campaigns that read a feature which no task keeps, or which is about to go.

use std::collections::{BTreeMap, BTreeSet};

use roost_jsflow::Reads;

use super::{Campaign, Campaigns};

const MAX_NAMED: usize = 10;
const MAX_WARNINGS: usize = 50;

impl Campaigns {
    /// Paused campaigns count too, as they may be resumed.
    pub fn warn_of_loss(&self, features: &[String]) -> Vec<String> {
        let campaigns = self.in_file_order();
        let warning = |feature: &String| {
            let readers =
                campaigns.iter().map(|it| it.1).filter(|campaign| campaign.reads(feature));
            let readers = who_reads(&Vec::from_iter(readers))?;
            Some(format!("this takes away the feature `{feature}`, which {readers}"))
        };
        features.iter().filter_map(warning).take(MAX_WARNINGS).collect()
    }

    pub(super) fn warn_of_unkept(&self, kept: &[String]) -> Vec<String> {
        let is_unkept = |feature: &&String| !kept.contains(feature);
        let hint = |feature: &str| {
            let meant =
                roost_text::closest(feature, kept.iter().map(String::as_str), |it| (it + 1) / 3);
            meant.map(|meant| format!("; did you mean `{meant}`?"))
        };
        let own = self.ranked.iter().map(|it| ("campaign", &it.frequency_cap));
        let caps = own.chain(self.advertisers.iter().map(|it| ("advertiser", &it.frequency_cap)));
        let of_caps = caps.filter_map(|(kind, cap)| {
            let cap = cap.as_ref()?;
            let (id, feature) = (cap.owner.id(), Some(&cap.feature).filter(is_unkept)?);
            let hint = hint(feature).unwrap_or_default();
            Some(format!(
                "{kind} {id:?} is capped by the feature {feature:?}, which no task keeps{hint}"
            ))
        });

        let mut readers = BTreeMap::<&String, Vec<&Campaign>>::new();
        for (_, campaign) in self.in_file_order() {
            for feature in BTreeSet::from_iter(campaign.named_features().filter(is_unkept)) {
                readers.entry(feature).or_default().push(campaign);
            }
        }
        let of_formulas = readers.into_iter().filter_map(|(feature, readers)| {
            let hint = hint(feature).unwrap_or(", so it is null unless it is imported".into());
            let (readers, feature) = (who_reads(&readers)?, feature.escape_debug());
            Some(format!("{readers} the feature `{feature}`, which no task keeps{hint}"))
        });
        of_caps.take(MAX_WARNINGS).chain(of_formulas.take(MAX_WARNINGS)).collect()
    }
}

fn who_reads(readers: &[&Campaign]) -> Option<String> {
    let named = Vec::from_iter(readers.iter().take(MAX_NAMED).map(|it| format!("{:?}", it.id)));
    Some(match (&named[..], readers.len() - named.len()) {
        ([], _) => return None,
        ([one], _) => format!("campaign {one} reads"),
        (_, 0) => format!("campaigns {} read", named.join(", ")),
        (_, more) => format!("campaigns {} and {more} more read", named.join(", ")),
    })
}

impl Campaign {
    fn named_features(&self) -> impl Iterator<Item = &String> {
        self.formulas().flat_map(|formula| match &formula.reads.features {
            Reads::Fields(names) => &names[..],
            Reads::Nothing | Reads::Everything => &[],
        })
    }

    fn reads(&self, feature: &String) -> bool {
        self.caps().iter().flatten().any(|cap| cap.feature == *feature)
            || self.named_features().any(|name| name == feature)
            || self.formulas().any(|formula| formula.reads.features == Reads::Everything)
    }
}
