//! The `1mcp` binary.

use onemcp_system::memory::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn main() -> std::process::ExitCode {
    onemcp::cli::main()
}
