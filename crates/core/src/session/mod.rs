//! Sessions. A session is one filesystem plus the state that its runs share.

mod app_channel;
mod app_connection;
mod binding;
mod disk;
mod holders;
mod id;
mod options;
mod record;
mod registry;
mod routines;
mod state;
mod store;

pub(crate) use app_channel::{AppCallError, AppChannel};
pub use app_channel::{AppChannels, AppEvent, AppRegistration, AppReply, ProviderKind};
pub use app_connection::{AppConnection, RegistrationError};
pub use disk::DiskSessionStore;
pub use id::{
    DEFAULT_SESSION, derive_directory_session_id, find_session_owner, is_app_session_id, is_session_id,
    is_temporary_session_id,
};

pub use binding::{RequestBinding, TabPresence};
pub use options::{BrowserAccess, SessionOptions};
pub use record::SessionRecord;
pub use registry::{SessionError, SessionRegistry};
pub use state::{Session, SessionHandle};
pub use store::{IsSessionLoaded, SessionStore, StoreFuture};
