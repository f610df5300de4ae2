// Time dlib's structural_sequence_labeling_trainer on OCR. benchmarks/peers.py builds it.
//
// Usage: dlib_chain PROBLEM C EPSILON. PROBLEM is a stream of doubles: for each word its length,
// its labels and its pixels. It prints the seconds that training took, and then the weights.

#include <dlib/svm/sequence_labeler.h>
#include <dlib/svm/structural_sequence_labeling_trainer.h>

#include <chrono>
#include <fstream>
#include <iostream>

constexpr unsigned long LABELS = 26, PIXELS = 128;

// A letter is the list of its pixels that are on.
struct Chain {
    using sequence_type = std::vector<std::vector<unsigned long>>;

    unsigned long num_features() const { return LABELS * (PIXELS + LABELS); }
    unsigned long order() const { return 1; }
    unsigned long num_labels() const { return LABELS; }

    template <typename Setter, typename Labels>
    void get_features(Setter& set, const sequence_type& word, const dlib::matrix_exp<Labels>& y,
                      unsigned long position) const {
        for (unsigned long pixel : word[position]) set(y(0) * PIXELS + pixel);
        if (y.size() > 1) set(LABELS * PIXELS + y(1) * LABELS + y(0));
    }
};

int main(int, char** arguments) {
    std::ifstream file(arguments[1], std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    const double* at = reinterpret_cast<const double*>(bytes.data());
    const double* end = at + bytes.size() / sizeof(double);
    std::vector<Chain::sequence_type> words;
    std::vector<std::vector<unsigned long>> labels;
    while (at < end) {
        const long length = *at++;
        labels.emplace_back(at, at + length);
        at += length;
        for (auto& letter : words.emplace_back(length))
            for (unsigned long pixel = 0; pixel < PIXELS; ++pixel)
                if (*at++) letter.push_back(pixel);
    }

    dlib::structural_sequence_labeling_trainer<Chain> trainer;
    trainer.set_c(std::stod(arguments[2]));
    trainer.set_epsilon(std::stod(arguments[3]));
    const auto began = std::chrono::steady_clock::now();
    const auto labeler = trainer.train(words, labels);
    std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
    std::cout.precision(17);
    for (double weight : labeler.get_weights()) std::cout << ' ' << weight;
}
