//! The view that creates, lists and revokes scoped tokens.

use onemcp_protocol::console::{NewToken, TokenRow};
use yew::prelude::*;

use super::{VisibilityProps, on_submit, render_empty_state, render_field, render_heading, render_loaded};
use crate::action::{GuardedButton, use_action};
use crate::format::format_time;
use crate::loader::{use_json, use_polling};
use crate::relay::encode;

#[component]
pub fn Tokens(&VisibilityProps { is_visible }: &VisibilityProps) -> Html {
    let (creation, revocation, (version, reload)) = (use_action(), use_action(), use_polling(is_visible));
    let tokens = use_json::<Vec<TokenRow>>(Some("/api/tokens".into()), version);
    let (name, allow, lifetime) =
        (use_state(String::new), use_state(String::new), use_state(|| "30d".to_owned()));
    let secrets = use_state(Vec::<(String, String)>::new);
    let create_token = {
        let globs = allow.split([',', ' ']).filter(|glob| !glob.is_empty());
        let token = NewToken {
            name: name.trim().into(),
            allow: globs.map(Into::into).collect(),
            lifetime: (*lifetime).clone(),
        };
        let (name, secrets, reload) = (name.clone(), secrets.clone(), reload.clone());
        creation.bind(async move |relay| {
            let secret = relay.post("/api/tokens", &token).await?;
            secrets.set(secrets.iter().cloned().chain([(token.name, secret)]).collect());
            name.set(String::new());
            reload.emit(());
            Ok(())
        })
    };
    let mut layout = format!("{}{}", secrets.len(), creation.render_error().is_some());
    let mut render_row = |token: &TokenRow| {
        layout += &token.name;
        let (path, reload) = (format!("/api/tokens/{}", encode(&token.name)), reload.clone());
        let on_click =
            revocation.bind(async move |relay| relay.delete(&path).await.map(|()| reload.emit(())));
        let verb = if token.is_expired { "expired" } else { "expires" };
        html! {
            <li class="entry" key={token.name.as_str()}>
                <strong>{&token.name}</strong>
                <code>{token.allow.join(", ")}</code>
                <span class="faint">{token.expires_at.map_or("never expires".into(), |time| format!("{verb} {}", format_time(time)))}</span>
                <GuardedButton layout={layout.clone()} label={format!("Revoke {}", token.name)} class="danger end" {on_click} />
            </li>
        }
    };
    let list = render_loaded(&tokens, |tokens| match tokens.len() {
        0 => render_empty_state(
            "No tokens yet",
            "Create one for each client that needs only some of your tools.".into(),
        ),
        _ => html! { <ul>{for tokens.iter().map(&mut render_row)}</ul> },
    });
    html! {
        <>
            {render_heading("Tokens", "A token's holder sees and calls only the tools that it allows, and has its own files and runs.")}
            <form class="card narrow form" onsubmit={on_submit(create_token)}>
                {render_field("Name", "ci", &name)}
                {render_field("Allowed tools", "github.get*, memory.*", &allow)}
                {render_field("Expires after", "never", &lifetime)}
                <button class="primary">{"Create token"}</button>
                {creation.render_error()}
                {for secrets.iter().map(|(name, secret)| html! {
                    <p class="saving reply" role="status">{format!("Copy the token {name} now. It is not shown again. ")}<code>{secret}</code></p>
                })}
            </form>
            <div class="card narrow">{list}{revocation.render_error()}</div>
        </>
    }
}
