//! The WHATWG URL parser and setters.

use url::{Url, quirks};

/// The order in which `js/platform/web/url.js` names the components.
const GETTERS: [fn(&Url) -> &str; 10] = [
    quirks::href,
    quirks::protocol,
    quirks::username,
    quirks::password,
    quirks::host,
    quirks::hostname,
    quirks::port,
    quirks::pathname,
    quirks::search,
    quirks::hash,
];

fn get_components(url: &Url) -> Vec<String> {
    GETTERS.iter().map(|get| get(url).to_owned()).chain([quirks::origin(url)]).collect()
}

/// The components of a URL, or `None` if it or its base is invalid.
pub fn parse(input: String, base: Option<String>) -> Option<Vec<String>> {
    let base = base.as_deref().map(Url::parse).transpose().ok()?;
    Url::options().base_url(base.as_ref()).parse(&input).ok().as_ref().map(get_components)
}

/// The components after one is set, or `None` if the URL cannot take that value.
pub fn set_component(href: String, component: String, value: String) -> Option<Vec<String>> {
    let mut url = Url::parse(&href).ok()?;
    match component.as_str() {
        "protocol" => quirks::set_protocol(&mut url, &value).ok()?,
        "username" => quirks::set_username(&mut url, &value).ok()?,
        "password" => quirks::set_password(&mut url, &value).ok()?,
        "host" => quirks::set_host(&mut url, &value).ok()?,
        "hostname" => quirks::set_hostname(&mut url, &value).ok()?,
        "port" => quirks::set_port(&mut url, &value).ok()?,
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        "hash" => quirks::set_hash(&mut url, &value),
        _ => return None,
    }
    Some(get_components(&url))
}
