// Questions to the model, which session.py answers.
#pragma once

extern "C" const char* chipless_metalium_chip();
extern "C" size_t chipless_metalium_room(const void* start, size_t size);
extern "C" int chipless_metalium_ask(const char* name, const char* question, size_t size, char** answer,
                                     size_t* length);

namespace chipless {

#ifdef CHIPLESS_METALIUM_2024
constexpr bool IS_OF_2024 = true;
#else
constexpr bool IS_OF_2024 = false;
#endif

// A JSON value.
struct Json {
    std::string text;

    template <class T>
        requires std::is_integral_v<T> || std::is_enum_v<T>
    Json(T number) : text(std::to_string(uint64_t(number))) {}
    Json(const char* string) : Json(std::string(string)) {}
    Json(const std::string& string) : text("\"") {
        for (const unsigned char c : string) {
            char escape[8];
            snprintf(escape, sizeof escape, c < ' ' || c == '"' || c == '\\' ? "\\u%04x" : "%c", c);
            text += escape;
        }
        text += '"';
    }
    template <class A, class B> Json(const std::pair<A, B>& pair) : Json(list(pair.first, pair.second)) {}
    template <class T> Json(const std::optional<T>& one) : Json(one ? list(*one) : list()) {}
    template <class T>
        requires requires(T item) { item.json(); }
    Json(const T& item) : Json(item.json()) {}
    template <class T>
        requires requires(T items) { items.size(), typename T::value_type{*items.begin()}; }
    Json(const T& items) : Json(list()) {
        for (const auto& item : items) add(item);
    }

    template <class... Items> static Json list(const Items&... items) {
        Json all(0);
        all.text = "[]";
        (all.add(items), ...);
        return all;
    }

  private:
    void add(const Json& item) { text.insert(text.size() - 1, (text.size() > 2 ? "," : "") + item.text); }
};

[[noreturn]] inline void refuse(const std::string& why) { throw std::runtime_error("chipless: " + why); }

inline std::string ask(const char* name, const Json& question, std::string_view data = {}) {
    const std::string message = (question.text + '\0').append(data);
    char* bytes;
    size_t length;
    const bool refused = chipless_metalium_ask(name, message.data(), message.size(), &bytes, &length);
    const std::string answer(bytes, bytes + length);
    free(bytes);
    if (refused) throw std::runtime_error(answer.c_str());
    return answer;
}

inline std::vector<uint32_t> ask_words(const char* name, const Json& question) {
    const std::string answer = ask(name, question);
    std::vector<uint32_t> words(answer.size() / sizeof(uint32_t));
    answer.copy(reinterpret_cast<char*>(words.data()), answer.size());
    return words;
}

}  // namespace chipless
