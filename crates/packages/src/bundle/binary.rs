//! Invariant: the only program that an install starts is esbuild's own binary, with a hash pinned here.

use std::env::consts::{ARCH, OS};
use std::path::PathBuf;

use onemcp_protocol::Digest;
use onemcp_protocol::step::ScriptError;

use crate::archive::UnpackBudget;
use crate::cache::{Cache, Kind};
use crate::registry::{Registry, install_error};
use crate::resolve::Package;

pub(super) const VERSION: &str = "0.28.2";
const PATH_IN_ARCHIVE: &str = if cfg!(windows) { "esbuild.exe" } else { "bin/esbuild" };

/// Returns esbuild's name for this platform, the integrity of its archive, and the SHA-256 of its binary.
fn get_pinned_build() -> Option<(&'static str, &'static str, &'static str)> {
    Some(match (OS, ARCH) {
        ("linux", "x86_64") => (
            "linux-x64",
            "sha256-lXO7IjOqsPnqdkfVzKlyYRPMF2jeYdZrFyZ/TbhEiPY=",
            "e1698a3d5c6c0798fee4fd3b5cc816651f460c63d390a7a26ea4beb0b1884100",
        ),
        ("linux", "aarch64") => (
            "linux-arm64",
            "sha256-qW2/pB0+9dvR7yKxwQ1Rh76SZ+hgk6hw8GQCp+yTFZY=",
            "90bd269553d258e80b19e3ccab4f98f0831f87442a2f056510ce24fd1b425fc2",
        ),
        ("macos", "x86_64") => (
            "darwin-x64",
            "sha256-q7anqJWq8swN82/sw78AQkef/sUaZDoFbVTpEJ8n21U=",
            "7fe5c9c905fff0a05d92db98929434ab4d3b6dd92d7a7688922db74380c75df3",
        ),
        ("macos", "aarch64") => (
            "darwin-arm64",
            "sha256-GYDN4JdJCURSsg02/yZ1hcyz9ydJx7yXKRzZmWzPWio=",
            "10b6243df618d374bb2d5c9cfbe7052e1405f6aa4e53a6164f11a91b9f2e1384",
        ),
        ("windows", "x86_64") => (
            "win32-x64",
            "sha256-cobDYRtvH0xNnskK3LxHhAf/DSjq2WVn82HVPmdhPhk=",
            "c7bee37877d0aa6a046e52783fa0a2cf1a9ce5579d68bb3083bda99d4bff18ef",
        ),
        ("windows", "aarch64") => (
            "win32-arm64",
            "sha256-s8/+qhZRNPfaZ5yGGSZpU6/V9BZBolRhWlfnV/Z8czY=",
            "530fb3933af14eefe85dfd06502f826e6ef60fdf4e75228ea67c696db312ecb1",
        ),
        ("freebsd", "x86_64") => (
            "freebsd-x64",
            "sha256-U+VycbX8erOTErkG0/+E0GM8/QZzMvdA5Lbx9GgD+4o=",
            "8a237e222bee0e50556e7b00d83ec2ff43721bf72f19811a5f0ee56f1d40177c",
        ),
        _ => return None,
    })
}

/// Returns the binary's path in the cache, downloading it if it is missing or modified.
pub(crate) async fn ensure_binary(
    registry: &Registry<'_>,
    cache: &Cache,
    progress: &impl Fn(String),
) -> Result<PathBuf, ScriptError> {
    let fail = |reason: String| install_error(format!("the bundler, esbuild {VERSION}"), reason);
    let (platform, integrity, hash) =
        get_pinned_build().ok_or_else(|| fail(format!("no build is pinned for {OS} on {ARCH}")))?;
    let digest: Digest = hash.parse().expect("a pinned hash is hex");
    let is_pinned = |bytes: &Vec<u8>| Digest::of(bytes) == digest;
    if !cache.read(Kind::Bundler, digest).as_ref().is_some_and(is_pinned) {
        progress(format!("Fetching the bundler, esbuild {VERSION}"));
        let name = format!("@esbuild/{platform}");
        let package =
            Package { name, version: VERSION.into(), integrity: integrity.into(), ..Package::default() };
        let archive = registry.fetch_archive(&package).await.map_err(fail)?;
        let mut files =
            archive.unpack(&UnpackBudget::new(0), |path| path == PATH_IN_ARCHIVE).map_err(fail)?;
        let bytes = files
            .remove(PATH_IN_ARCHIVE)
            .filter(is_pinned)
            .ok_or_else(|| fail("its archive lacks the binary".into()))?;
        cache
            .write(Kind::Bundler, digest, &bytes)
            .map_err(|error| fail(format!("cacheDir cannot be written: {error}")))?;
    }
    std::path::absolute(cache.path(Kind::Bundler, digest)).map_err(|error| fail(error.to_string()))
}
