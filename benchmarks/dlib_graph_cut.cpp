// Time dlib's graph-labelling trainer. Usage: dlib_graph_cut PROBLEM C EPSILON THREADS
//
// PROBLEM holds doubles: the counts of graphs, node features and edge features; then for each graph
// its counts of nodes and edges, each node's label and features, and each edge's ends and features.
// The output is one line: the seconds, the edge weights and the node weights.

#include <dlib/svm_threaded.h>

#include <chrono>
#include <fstream>
#include <iostream>

using Vector = dlib::matrix<double, 0, 1>;
using Graph = dlib::graph<Vector, Vector>::kernel_1a;

static Vector take(std::istream& file, long size) {
    Vector values(size);
    file.read(reinterpret_cast<char*>(&values(0)), size * sizeof(double));
    return values;
}

int main(int, char** arguments) {
    std::ifstream file(arguments[1], std::ios::binary);
    file.exceptions(std::ios::failbit);
    const Vector counts = take(file, 3);
    dlib::array<Graph> graphs(counts(0));
    std::vector<std::vector<bool>> labels(graphs.size());
    for (size_t g = 0; g < graphs.size(); ++g) {
        const Vector sizes = take(file, 2);
        graphs[g].set_number_of_nodes(sizes(0));
        for (long node = 0; node < sizes(0); ++node) {
            labels[g].push_back(take(file, 1)(0) > 0);
            graphs[g].node(node).data = take(file, counts(1));
        }
        for (long edge = 0; edge < sizes(1); ++edge) {
            const Vector ends = take(file, 2);
            graphs[g].add_edge(ends(0), ends(1));
            dlib::edge(graphs[g], ends(0), ends(1)) = take(file, counts(2));
        }
    }

    dlib::structural_graph_labeling_trainer<Vector> trainer;
    trainer.set_c(std::stod(arguments[2]));
    trainer.set_epsilon(std::stod(arguments[3]));
    trainer.set_num_threads(std::stoul(arguments[4]));
    const auto began = std::chrono::steady_clock::now();
    const auto labeler = trainer.train(graphs, labels);
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - began;

    std::cout.precision(17);
    std::cout << seconds.count();
    for (const Vector& weights : {labeler.get_edge_weights(), labeler.get_node_weights()})
        for (const double weight : weights) std::cout << ' ' << weight;
    std::cout << '\n';
}
