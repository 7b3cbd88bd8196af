//! Builds the HTTP request of a call.

use http::header::{ACCEPT, CONTENT_TYPE, COOKIE};
use http::{HeaderName, HeaderValue, Request};
use percent_encoding::percent_decode_str;
use serde_json::value::RawValue;
use url::Url;

use crate::argument::{Argument, is_null};
use crate::operation::{BODY_ARGUMENT, Operation};
use crate::parameter::Location;

impl Operation {
    /// The query of `base_url` is kept, because it may hold a credential. `cookie` is the entry's own header.
    pub fn build_request(
        &self,
        base_url: &Url,
        cookie: Option<&str>,
        arguments: &RawValue,
    ) -> Result<Request<Vec<u8>>, String> {
        let Argument::Object(arguments) = Argument::parse(arguments)? else {
            return Err("it takes one object of named arguments".into());
        };
        let find_argument =
            |name: &str| arguments.iter().rfind(|(key, _)| key == name).map(|(_, value)| *value);
        let mut request = Request::new(Vec::new());
        let mut headers: Vec<(HeaderName, String)> =
            self.accept.iter().map(|it| (ACCEPT, it.clone())).collect();
        // Some documents tell two operations on one path apart by a fragment, or fix part of the query.
        let template = self.path.split('#').next().unwrap_or_default();
        let (template, fixed_query) = template.split_once('?').unwrap_or((template, ""));
        let mut path = template.to_owned();
        let mut query = vec![base_url.query().unwrap_or_default().to_owned(), fixed_query.into()];
        let mut cookies = Vec::new();
        for (name, parameter) in &self.parameters {
            let value = find_argument(name).filter(|value| !is_null(value));
            match (parameter.location, value.map(|value| parameter.serialize(value)).transpose()?) {
                (Location::Path, Some(text)) if !text.is_empty() => {
                    path = path.replace(&format!("{{{}}}", parameter.name), &text);
                }
                (Location::Path, _) => return Err(format!("{name} is missing or empty")),
                (_, None) => {}
                (Location::Query, Some(text)) => query.push(text),
                (Location::Cookie, Some(text)) => cookies.push(text),
                (Location::Header, Some(text)) => {
                    headers.push((
                        parameter.name.parse().map_err(|_| format!("{name} is not a header name"))?,
                        text,
                    ));
                }
            }
        }
        // A server may decode `%2F` before it resolves dot segments.
        if percent_decode_str(&path).decode_utf8_lossy().split(['/', '\\']).any(|it| matches!(it, "." | ".."))
        {
            return Err(
                "a path parameter is or contains \".\" or \"..\", which would name another path".into()
            );
        }
        if let Some((encoder, body)) = self.body.as_ref().zip(find_argument(BODY_ARGUMENT)) {
            let (content_type, bytes) = encoder.encode(body)?;
            headers.push((CONTENT_TYPE, content_type));
            *request.body_mut() = bytes;
        }
        if !cookies.is_empty() {
            cookies.splice(0..0, cookie.map(String::from));
            headers.push((COOKIE, cookies.join("; ")));
        }
        for (name, value) in headers {
            let value = HeaderValue::try_from(value)
                .map_err(|_| format!("the header {name} has a control character"))?;
            request.headers_mut().insert(name, value);
        }
        let mut url = base_url.clone();
        url.set_path(&format!("{}/{}", base_url.path().trim_end_matches('/'), path.trim_start_matches('/')));
        query.retain(|pairs| !pairs.is_empty());
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        *request.uri_mut() = url.as_str().parse().map_err(|error| format!("its URL is invalid: {error}"))?;
        *request.method_mut() = self.method.clone();
        Ok(request)
    }
}
