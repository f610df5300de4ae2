// Time dlib's structural_assignment_trainer. benchmarks/matching.py builds it, with -DFEATURES=.
//
// Usage: dlib_assignment PROBLEM C EPSILON. PROBLEM is a stream of doubles: for each example its
// rows, its columns, the true column of each row, and the features of each link.
// It prints the seconds that training took, and then the weights and the bias.

#include <dlib/svm/assignment_function.h>
#include <dlib/svm/structural_assignment_trainer.h>

#include <chrono>
#include <fstream>
#include <iostream>

using Link = dlib::matrix<double, FEATURES, 1>;

// A row holds the finished features of its links, and a column is its number.
struct Stored {
    using feature_vector_type = Link;
    using lhs_element = std::vector<Link>;
    using rhs_element = long;

    unsigned long num_features() const { return FEATURES; }
    void get_features(const lhs_element& row, const long& column, Link& link) const {
        link = row[column];
    }
};
using Trainer = dlib::structural_assignment_trainer<Stored>;

int main(int, char** arguments) {
    std::ifstream file(arguments[1], std::ios::binary);
    auto next = [&file] {
        double value = 0;
        file.read(reinterpret_cast<char*>(&value), sizeof value);
        return value;
    };
    std::vector<Trainer::sample_type> xs;
    std::vector<Trainer::label_type> ys;
    while (file.peek() != EOF) {
        const long rows = next(), columns = next();
        auto& y = ys.emplace_back(rows);
        for (long& column : y) column = next();
        auto& x = xs.emplace_back();
        x.first.assign(rows, std::vector<Link>(columns));
        for (auto& row : x.first)
            for (Link& link : row)
                for (double& value : link) value = next();
        for (long column = 0; column < columns; ++column) x.second.push_back(column);
    }

    Trainer trainer;
    trainer.set_c(std::stod(arguments[2]));
    trainer.set_epsilon(std::stod(arguments[3]));
    const auto began = std::chrono::steady_clock::now();
    const auto trained = trainer.train(xs, ys);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;

    std::cout.precision(17);
    std::cout << taken.count();
    for (double weight : trained.get_weights()) std::cout << ' ' << weight;
    std::cout << ' ' << trained.get_bias() << '\n';
}
