#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "base/atomic_file.hpp"
#include "base/value.hpp"

namespace khub {

class ArchiveWriter;

struct OciLayer {
    Value descriptor;
    /// The digest of the layer's uncompressed tar.
    std::string diff_id;
};

/// Writes an OCI image layout that does not depend on the time or the machine. An existing image
/// stays intact until `commit` replaces it.
class OciLayout {
public:
    /// Throws `Errc::usage` for a folder that holds anything but an earlier export.
    static void require_replaceable(const fs::path& folder);
    explicit OciLayout(fs::path folder);

    /// Any thread may call this.
    OciLayer add_layer(const std::string& title,
                       const std::function<void(ArchiveWriter&)>& fill) const;
    /// `architecture` is spelled as in OCI: `amd64`.
    void add_image(const std::string& architecture, const std::vector<OciLayer>& layers);
    /// Tags the image, or an index if there are several images, and returns its digest.
    std::string commit(const std::string& tag);

private:
    Value add_document(std::string_view type, const Value& document);

    fs::path folder_;
    fs::path blobs_;
    TempDir scratch_;
    std::vector<Value> images_;
    /// The names of the blobs that the images need.
    std::set<std::string> used_;
};

}  // namespace khub
