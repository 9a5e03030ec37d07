#include "rocm/offload_bundle.hpp"

#define ZLIB_CONST
#include <fmt/format.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <memory>
#include <set>

namespace khub::plugin {
namespace {

// The section holds one of clang's offload bundles for each source file, plain or compressed, with
// zeros between them.

constexpr std::string_view plain_magic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr std::string_view compressed_magic = "CCOB";
constexpr std::uint64_t bundle_alignment = 4096;
constexpr std::size_t max_id_bytes = 256;
constexpr std::uint64_t max_expanded_bytes = std::uint64_t{128} << 20;
constexpr std::string_view bundle = "an offload bundle";

enum Method : std::uint16_t { zlib = 0, zstd = 1 };

struct EntryHeader {
    std::uint64_t offset, size, id_size;
};

/// `gfx942:xnack-` of `hipv4-amdgcn-amd-amdhsa--gfx942:xnack-`; empty for the host's entry.
std::string_view target_of(std::string_view id) {
    constexpr std::string_view system = "-amdhsa-";
    const std::size_t at = id.find(system);
    if (at == std::string_view::npos) {
        return {};
    }
    // The triple's fourth part is empty or `unknown`, and the oldest compilers leave it out.
    std::string_view target = id.substr(at + system.size());
    if (target.starts_with('-') || target.starts_with("unknown-")) {
        target.remove_prefix(target.find('-') + 1);
    }
    return target;
}

/// Reads the table at the start of a plain bundle of at most `room` bytes, and returns its size.
std::uint64_t read_table(const ByteView& start, std::uint64_t room,
                         std::set<std::string>& targets) {
    if (!start.bytes().starts_with(plain_magic)) {
        throw start.malformed("`.hip_fatbin` holds something that is no offload bundle");
    }
    const auto count = start.read<std::uint64_t>(plain_magic.size(), bundle);
    std::uint64_t offset = plain_magic.size() + sizeof count;
    std::uint64_t end = 0;
    for (std::uint64_t index = 0; index < count; ++index) {
        const auto entry = start.read<EntryHeader>(offset, "an offload bundle's entry");
        const ByteView id = start.slice(offset + sizeof entry, entry.id_size, "a target id");
        if (entry.offset > room || entry.size > room - entry.offset) {
            throw start.malformed("a device image lies out of bounds");
        }
        if (id.size() > max_id_bytes || targets.size() == max_offload_targets) {
            throw start.malformed(
                fmt::format("it has more than {} target ids, or one of more than {} bytes",
                            max_offload_targets, max_id_bytes));
        }
        if (const auto target = target_of(id.bytes()); !target.empty() && entry.size > 0) {
            targets.emplace(target);
        }
        offset += sizeof entry + id.size();
        end = std::max(end, entry.offset + entry.size);
    }
    return std::max(offset, end);
}

// These two fill `start` as far as the stream goes, and give false for a damaged one.

bool expand_zstd(std::string_view stream, std::string& start) {
    const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                       &ZSTD_freeDCtx);
    ZSTD_inBuffer input{stream.data(), stream.size(), 0};
    ZSTD_outBuffer output{start.data(), start.size(), 0};
    const bool expanded =
        context && ZSTD_isError(ZSTD_decompressStream(context.get(), &output, &input)) == 0;
    start.resize(output.pos);
    return expanded;
}

bool expand_zlib(std::string_view stream, std::string& start) {
    uLongf size = start.size();
    const int status = uncompress(reinterpret_cast<Bytef*>(start.data()), &size,
                                  reinterpret_cast<const Bytef*>(stream.data()), stream.size());
    start.resize(size);
    return status == Z_OK || status == Z_BUF_ERROR;
}

/// Version 1 does not state its size, so it ends where the next bundle begins.
std::uint64_t size_up_to_next_bundle(const ByteView& rest) {
    for (std::uint64_t offset = bundle_alignment; offset < rest.size();
         offset += bundle_alignment) {
        const std::string_view next = rest.bytes().substr(offset);
        if (next.starts_with(plain_magic) || next.starts_with(compressed_magic)) {
            return offset;
        }
    }
    return rest.size();
}

std::uint64_t read_compressed(const ByteView& rest, std::set<std::string>& targets,
                              std::uint64_t& expanded_total) {
    const auto version = rest.at<std::uint16_t>(2, bundle);
    const auto method = rest.at<std::uint16_t>(3, bundle);
    std::uint64_t header_size = 20;
    std::uint64_t size = 0;
    std::uint64_t expanded_size = 0;
    if (version == 1) {
        size = size_up_to_next_bundle(rest);
        expanded_size = rest.at<std::uint32_t>(2, bundle);
    } else if (version == 2) {
        header_size = 24;
        size = rest.at<std::uint32_t>(2, bundle);
        expanded_size = rest.at<std::uint32_t>(3, bundle);
    } else if (version == 3) {
        header_size = 32;
        size = rest.at<std::uint64_t>(1, bundle);
        expanded_size = rest.at<std::uint64_t>(2, bundle);
    }
    if (size == 0 || (method != zlib && method != zstd)) {
        throw rest.malformed(
            fmt::format("a compressed offload bundle of version {} and method {} cannot be read",
                        version, method));
    }
    const std::string_view stream = rest.slice(0, size, bundle).from(header_size, bundle).bytes();
    const auto expand = [&](std::uint64_t wanted) {
        std::string bytes(std::min<std::uint64_t>({wanted, expanded_size, max_bundle_table_bytes}),
                          '\0');
        if ((expanded_total += bytes.size()) > max_expanded_bytes) {
            throw rest.malformed(fmt::format("the tables of its compressed bundles take over {}",
                                             format_size(max_expanded_bytes)));
        }
        if (!(method == zstd ? expand_zstd(stream, bytes) : expand_zlib(stream, bytes))) {
            throw rest.malformed("a compressed offload bundle cannot be expanded");
        }
        return bytes;
    };
    // The number of entries says how much the table can take, and no more is expanded.
    constexpr std::size_t head_bytes = plain_magic.size() + sizeof(std::uint64_t);
    const std::string head = expand(head_bytes);
    const auto count = std::min<std::uint64_t>(
        ByteView(head, rest.origin()).read<std::uint64_t>(plain_magic.size(), bundle),
        max_bundle_table_bytes);
    const std::string start = expand(head_bytes + count * (sizeof(EntryHeader) + max_id_bytes));
    read_table({start, rest.origin()}, expanded_size, targets);
    return size;
}

}  // namespace

Strings read_offload_targets(ByteView section, std::map<Strings, std::size_t>* parts) {
    std::set<std::string> targets;
    std::uint64_t expanded_total = 0;
    for (std::size_t compressed = 0;;) {
        const std::size_t start = section.bytes().find_first_not_of('\0');
        if (start == std::string_view::npos) {
            return {targets.begin(), targets.end()};
        }
        section = section.from(start, bundle);
        const bool is_compressed = section.bytes().starts_with(compressed_magic);
        if (is_compressed && ++compressed > max_compressed_bundles) {
            throw section.malformed(fmt::format("it has more than {} compressed offload bundles",
                                                max_compressed_bundles));
        }
        std::set<std::string> own;
        const std::uint64_t size = is_compressed ? read_compressed(section, own, expanded_total)
                                                 : read_table(section, section.size(), own);
        targets.insert(own.begin(), own.end());
        if (targets.size() > max_offload_targets) {
            throw section.malformed(
                fmt::format("it has more than {} target ids", max_offload_targets));
        }
        if (parts != nullptr && !own.empty() && parts->size() < max_offload_parts) {
            ++(*parts)[{own.begin(), own.end()}];
        }
        section = section.from(size, bundle);
    }
}

}  // namespace khub::plugin
