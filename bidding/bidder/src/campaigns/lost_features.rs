//! Which campaigns read a feature that is about to go.

use roost_jsflow::Reads;

use super::{Campaign, Campaigns};

const MAX_NAMED: usize = 10;
const MAX_WARNINGS: usize = 50;

impl Campaigns {
    /// Paused campaigns count too, as they may be resumed.
    pub fn warn_of_loss(&self, features: &[String]) -> Vec<String> {
        let campaigns = self.in_file_order();
        let warning = |feature: &String| {
            let mut readers = campaigns.iter().filter(|(_, campaign)| campaign.reads(feature));
            let named =
                Vec::from_iter(readers.by_ref().take(MAX_NAMED).map(|it| format!("{:?}", it.1.id)));
            let readers = match (&named[..], readers.count()) {
                ([], _) => return None,
                ([one], _) => format!("campaign {one} reads"),
                (_, 0) => format!("campaigns {} read", named.join(", ")),
                (_, more) => format!("campaigns {} and {more} more read", named.join(", ")),
            };
            Some(format!("this takes away the feature `{feature}`, which {readers}"))
        };
        features.iter().filter_map(warning).take(MAX_WARNINGS).collect()
    }
}

impl Campaign {
    fn reads(&self, feature: &String) -> bool {
        let mut formulas = self.when.iter().chain(&self.computed_price);
        self.frequency_cap.as_ref().is_some_and(|cap| cap.feature == *feature)
            || formulas.any(|formula| match &formula.features {
                Reads::Nothing => false,
                Reads::Fields(names) => names.contains(feature),
                Reads::Everything => true,
            })
    }
}
