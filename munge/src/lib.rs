//! Makes and checks MUNGE credentials, which prove the UID of a caller.
//!
//! `libmunge` is loaded when it is first needed, so rankwise builds and runs without it. Each call
//! blocks until `munged` answers.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{NonNull, null_mut};
use std::sync::LazyLock;

use libloading::Library;

/// The scheme of the `Authorization` header.
pub const SCHEME: &str = "Munge";
/// Keeps a credential that was made for another service, such as Slurm, from serving here.
const PAYLOAD: &[u8] = b"rankwise";

// From munge.h.
const OPTION_SOCKET: c_int = 8;
/// The errors from `EMUNGE_BAD_CRED` on, and `EMUNGE_BAD_ARG` and `EMUNGE_BAD_LENGTH`, are about
/// the credential.
const FIRST_CREDENTIAL_ERROR: c_int = 8;
const ARGUMENT_ERRORS: [c_int; 2] = [2, 3];

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use MUNGE: {0}")]
    Unavailable(String),
    #[error("the MUNGE credential is refused: {0}")]
    Refused(String),
}

type Handle = *mut c_void;

/// The signatures are those of munge.h.
struct Functions {
    create: unsafe extern "C" fn() -> Handle,
    destroy: unsafe extern "C" fn(Handle),
    set: unsafe extern "C" fn(Handle, c_int, ...) -> c_int,
    last_error: unsafe extern "C" fn(Handle) -> *const c_char,
    encode: unsafe extern "C" fn(*mut *mut c_char, Handle, *const u8, c_int) -> c_int,
    decode: unsafe extern "C" fn(
        *const c_char,
        Handle,
        *mut *mut u8,
        *mut c_int,
        *mut libc::uid_t,
        *mut libc::gid_t,
    ) -> c_int,
    _library: Library,
}

static FUNCTIONS: LazyLock<Result<Functions, Error>> =
    LazyLock::new(|| load().map_err(|error| Error::Unavailable(error.to_string())));

fn load() -> Result<Functions, libloading::Error> {
    // SAFETY: libmunge runs nothing as it is loaded, these are its signatures since 0.5, and the
    // library lives as long as the pointers.
    unsafe {
        let library = Library::new("libmunge.so.2")?;
        Ok(Functions {
            create: *library.get(b"munge_ctx_create")?,
            destroy: *library.get(b"munge_ctx_destroy")?,
            set: *library.get(b"munge_ctx_set")?,
            last_error: *library.get(b"munge_ctx_strerror")?,
            encode: *library.get(b"munge_encode")?,
            decode: *library.get(b"munge_decode")?,
            _library: library,
        })
    }
}

struct Context {
    functions: &'static Functions,
    handle: NonNull<c_void>,
}

impl Context {
    fn new(socket: &Path) -> Result<Self, Error> {
        let functions = FUNCTIONS.as_ref().map_err(Error::clone)?;
        let socket = CString::new(socket.as_os_str().as_bytes())
            .map_err(|_| Error::Unavailable("the socket's path holds a NUL".into()))?;
        // SAFETY: it takes no arguments.
        let handle = NonNull::new(unsafe { (functions.create)() });
        let handle = handle.ok_or_else(|| Error::Unavailable("there is no memory".into()))?;
        let context = Self { functions, handle };
        // SAFETY: the handle is alive, and this option takes a C string, which it copies.
        match unsafe { (functions.set)(handle.as_ptr(), OPTION_SOCKET, socket.as_ptr()) } {
            0 => Ok(context),
            _ => Err(Error::Unavailable(context.last_error())),
        }
    }

    fn last_error(&self) -> String {
        // SAFETY: the handle is alive, and the result is null or a C string that lives as long.
        let text = unsafe {
            let text = (self.functions.last_error)(self.handle.as_ptr());
            if text.is_null() { c"no cause is known" } else { CStr::from_ptr(text) }
        };
        text.to_string_lossy().into()
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the handle is alive, and is not used again.
        unsafe { (self.functions.destroy)(self.handle.as_ptr()) }
    }
}

/// A credential of this process's user. It serves for one call.
pub fn encode(socket: &Path) -> Result<String, Error> {
    let context = Context::new(socket)?;
    let mut credential = null_mut();
    // SAFETY: the pointers are valid for the call. On success the credential is a C string from
    // malloc, which is copied before it is freed.
    unsafe {
        let encode = context.functions.encode;
        let length = PAYLOAD.len() as c_int;
        if encode(&mut credential, context.handle.as_ptr(), PAYLOAD.as_ptr(), length) != 0 {
            return Err(Error::Unavailable(context.last_error()));
        }
        let text = CStr::from_ptr(credential).to_string_lossy().into_owned();
        libc::free(credential.cast());
        Ok(text)
    }
}

/// The UID that a credential proves. `munged` refuses one that is forged, expired or replayed.
pub fn decode(socket: &Path, credential: &str) -> Result<u32, Error> {
    let context = Context::new(socket)?;
    let credential =
        CString::new(credential).map_err(|_| Error::Refused("it holds a NUL".into()))?;
    let mut payload = null_mut();
    let mut length = 0;
    let mut uid = libc::uid_t::MAX;
    // SAFETY: the pointers are valid for the call, and that of the GID may be null. The payload is
    // null or `length` bytes from malloc, also after some errors, and is read before it is freed.
    let (error, is_for_rankwise) = unsafe {
        let handle = context.handle.as_ptr();
        let decode = context.functions.decode;
        let error =
            decode(credential.as_ptr(), handle, &mut payload, &mut length, &mut uid, null_mut());
        let is_for_rankwise =
            !payload.is_null() && std::slice::from_raw_parts(payload, length as usize) == PAYLOAD;
        libc::free(payload.cast());
        (error, is_for_rankwise)
    };
    match error {
        0 if is_for_rankwise => Ok(uid),
        0 => Err(Error::Refused("its payload is not \"rankwise\"".into())),
        _ if error >= FIRST_CREDENTIAL_ERROR || ARGUMENT_ERRORS.contains(&error) => {
            Err(Error::Refused(context.last_error()))
        }
        _ => Err(Error::Unavailable(context.last_error())),
    }
}
