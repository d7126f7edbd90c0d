//! What a page shows, which is all in its URL.

use maud::{Markup, html};

use crate::error::{Result, unknown};
use crate::filter;

/// The parameters that choose rows, and that every question takes as they are.
pub(super) const PERIOD: [&str; 3] = ["period", "since", "until"];
/// Those of a list that is open.
pub(super) const LIST: [&str; 4] = ["list", "search", "sort", "limit"];
const OTHERS: [&str; 9] =
    ["view", "filter", "timezone", "compare", "who", "metric", "tab", "step", "by"];

#[derive(Clone, Debug, Default)]
pub(super) struct View(Vec<(String, String)>);

impl View {
    /// Drops what a form left empty, and joins the three fields of the form that adds a filter.
    pub(super) fn parse(parameters: &[(String, String)]) -> Result<Self> {
        let (given, mut view) = (Self(parameters.to_vec()), Self::default());
        let known = || PERIOD.into_iter().chain(LIST).chain(OTHERS);
        for (name, value) in parameters {
            match &**name {
                "name" => {
                    let sign = if given.get("is") == Some("not") { "!=" } else { "=" };
                    let text = format!("{value}{sign}{}", given.get("value").unwrap_or_default());
                    view = view.adding("filter", &text);
                }
                "is" | "value" => {}
                _ if !known().any(|it| it == name) => return unknown("parameter", name, known()),
                _ if value.trim().is_empty() => {}
                "step" => view.0.push((name.clone(), value.clone())),
                _ => view = view.adding(name, value),
            }
        }
        Ok(view)
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.pairs().filter(move |pair| pair.0 == name).map(|pair| pair.1)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.all(name).last()
    }

    pub(super) fn keeping(&self, keeps: impl Fn(&str, &str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, value)| keeps(name, value)).cloned().collect())
    }

    pub(super) fn without(&self, names: &[&str]) -> Self {
        self.keeping(|name, _| !names.contains(&name))
    }

    pub(super) fn adding(&self, name: &str, value: &str) -> Self {
        let mut view = self.keeping(|other, its| (other, its) != (name, value));
        view.0.push((name.into(), value.into()));
        view
    }

    pub(super) fn with(&self, name: &str, value: &str) -> Self {
        self.without(&[name]).adding(name, value)
    }

    pub(super) fn between(&self, since: &str, until: &str) -> Self {
        self.without(&PERIOD).adding("since", since).adding("until", until)
    }

    /// Only the rows with this value, or all but those. Another `=` on the name would widen the choice.
    pub(super) fn choosing(&self, column: &str, is_negated: bool, value: Option<&str>) -> Self {
        let is_rival = |text: &str| filter::split(text).is_some_and(|it| it.0 == column && !it.1);
        let view = self.keeping(|name, text| name != "filter" || is_negated || !is_rival(text));
        view.adding("filter", &filter::exactly(column, is_negated, value))
    }

    /// Adds values that may repeat.
    pub(super) fn followed_by(mut self, name: &str, values: &[&str]) -> Self {
        self.0.extend(values.iter().map(|value| (name.into(), String::from(*value))));
        self
    }

    /// What a form must send besides its own fields, to keep the view.
    pub(super) fn as_fields(&self) -> Markup {
        html! { @for (name, value) in self.pairs() { input type="hidden" name=(name) value=(value); } }
    }

    /// A link that is relative, so that it holds behind a proxy too.
    pub(super) fn href(&self) -> String {
        format!(
            "?{}",
            form_urlencoded::Serializer::new(String::new()).extend_pairs(self.pairs()).finish()
        )
    }
}
