//! Uploads and downloads files.

use futures::channel::oneshot;
use gloo::events::EventListener;
use gloo::file::{Blob, ObjectUrl};
use gloo::net::http::Method;
use gloo::timers::callback::Timeout;
use gloo::utils::document;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{File, HtmlElement, ProgressEvent, XmlHttpRequest};

use crate::relay::Relay;

/// The browser needs a download's URL until it has begun to read it.
const URL_LIFETIME_MS: u32 = 10_000;

/// Returns the response's status, which is 0 if there is none, and its body. `fetch` reports no upload progress.
pub async fn upload_file(
    relay: &Relay,
    route: &str,
    file: &File,
    on_percent: impl Fn(u32) + 'static,
) -> (u16, String) {
    let send = async {
        let (request, (sender, receiver)) = (XmlHttpRequest::new()?, oneshot::channel());
        let _progress_listener = EventListener::new(&request.upload()?.into(), "progress", move |event| {
            let event: &ProgressEvent = event.unchecked_ref();
            on_percent((100.0 * event.loaded() / event.total().max(1.0)) as u32);
        });
        let _end_listener = EventListener::once(&request, "loadend", |_| _ = sender.send(()));
        request.open("PUT", &format!("{}{route}", relay.url))?;
        request.set_request_header("authorization", &format!("Bearer {}", relay.token))?;
        request.send_with_opt_blob(Some(file))?;
        let _ = receiver.await;
        Ok::<_, JsValue>((request.status()?, request.response_text()?.unwrap_or_default()))
    };
    send.await.unwrap_or_default()
}

/// A plain link could not carry the token.
pub async fn download_file(relay: &Relay, route: &str, name: &str) -> Result<(), String> {
    let response = relay.send(Method::GET, route, JsValue::NULL).await?;
    let content = response.binary().await.map_err(|error| error.to_string())?;
    let url = ObjectUrl::from(Blob::new_with_options(&content[..], Some("application/octet-stream")));
    let click_link = || {
        let link = document().create_element("a")?;
        link.set_attribute("href", &url)?;
        link.set_attribute("download", name)?;
        link.unchecked_into::<HtmlElement>().click();
        Ok(())
    };
    let result = click_link().map_err(|_: JsValue| "The browser would not save the file.".into());
    Timeout::new(URL_LIFETIME_MS, || drop(url)).forget();
    result
}
